"""The review server, through HTTP and through a real browser."""

import http.client
import json
import shutil
from datetime import datetime, timedelta
from urllib.parse import quote, urlsplit

import av
import psutil
import pytest
from playwright.sync_api import expect

import framesift
from tests.support import footage, processes

PLAYING = "async v => { while (v.currentTime < 0.2) await new Promise(r => setTimeout(r, 20)); return v.videoWidth }"


def ask(server, path, body=None, token=True, **headers):
    url = urlsplit(server.url)
    connection = http.client.HTTPConnection(url.netloc)
    target = f"{path}{'&' if '?' in path else '?'}{url.query if token is True else token}"
    connection.request(
        "POST" if body else "GET", target, body and json.dumps(body), {"Content-Type": "application/json"} | headers
    )
    return (answer := connection.getresponse()).status, answer.read()


def test_it_answers_only_its_own_page_on_loopback_and_serves_only_the_stores_videos(site, tmp_path):
    secret, id = footage.noisy(tmp_path / "secret.mp4", 5), framesift.events(site.out)[0].id
    with framesift.review(site.out) as server:
        port, verdict = urlsplit(server.url).port, {"mark": "dismissed"}
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        assert [each.ip for each in listening if each.port == port] == ["127.0.0.1"]
        for path, body in {"/": None, f"/incidents/{id}/play.mp4": None, f"/incidents/{id}/mark": verdict}.items():
            for wrong in (
                {"token": ""},
                {"token": "token=%C3%A9"},
                {"Host": f"other.test:{port}"},
                {"Origin": "http://other.test"},
            ):
                assert ask(server, path, body, **wrong)[0] == 403
        assert not any(each.mark for each in framesift.events(site.out))
        for path in (
            f"/moment.mp4?video={quote(str(secret))}",
            "/moment.mp4?video=../secret.mp4",
            "/../secret.mp4",
            "/framesift.json",
        ):
            assert ask(server, path)[0] == 404
        assert ask(server, "/moment.mp4?video=cctv/shed/unknown.mp4&seconds=1")[0] == 200
        assert [ask(server, f"/incidents/{id}/mark", body)[0] for body in ({"mark": "maybe"}, ["x"], verdict)] == [
            400,
            400,
            200,
        ]
        with pytest.raises(framesift.UsageError, match="choose another --port"):
            framesift.review(site.out, port)


def test_the_keyboard_does_a_whole_review(site, browse):
    with framesift.review(site.out) as server:
        page = browse(server.url)
        title, facts = page.locator("#queue-title"), page.locator("#facts")
        assert page.locator("#player").evaluate(PLAYING) == 160
        first = facts.inner_text()
        page.keyboard.press("t")
        page.keyboard.type("<b>cut</b>\nd")
        expect(title).to_have_text("3 left to review")
        expect(facts).not_to_contain_text("gate")  # The other incident at the gate looks the same, so it sinks.
        page.keyboard.press("u")
        expect(facts).to_have_text(first, use_inner_text=True)
        assert not any(each.mark for each in framesift.events(site.out))
        page.keyboard.press("m")
        expect(title).to_contain_text("Most like")
        expect(page.locator("#queue li").first).to_contain_text("gate")
        page.keyboard.press("Escape")
        expect(title).to_have_text("4 left to review")
        page.keyboard.press("t")
        page.keyboard.type("<b>cut</b>\ncddd")
        expect(title).to_have_text("All of these are reviewed.")
        assert [(each.mark, each.note) for each in framesift.events(site.out)] == [
            ("confirmed", "<b>cut</b>"),
            *[("dismissed", None)] * 3,
        ]
        shutil.rmtree(site.footage)
        page.keyboard.press("e")
        expect(page.locator("#notice")).to_contain_text("has expired")


def week(data, folder):
    """Four cameras in two recorders' layouts, a file a night. On Tuesday, a fire at the gate runs across two files."""
    calm = sorted((data / "incidents/ordinary/highway").iterdir())
    for number, (camera, day) in enumerate((camera, day) for camera in range(4) for day in range(2, 9)):
        name = (
            f"gate/2026-03-0{day}/220000"
            if camera == 0
            else f"yard/2026-03-0{day}/220000"
            if camera == 1
            else f"ch0{camera}_2026030{day}220000"
        )
        footage.encode(folder / f"{name}.mp4", footage.decoded(calm[number])[2:10], (320, 240), fps=10)
    fire, start = footage.decoded(data / "incidents/fires/incident/field.mp4"), datetime(2026, 3, 3, 23, 59, 57)
    for half in range(2):
        name = f"gate/{start + timedelta(seconds=3 * half):%Y-%m-%d/%H%M%S}.mp4"
        footage.encode(folder / name, fire[100 + 30 * half : 130 + 30 * half], (352, 288), fps=10)
    shutil.copy(data / "incidents/falls/incident/fall-11.mp4", folder / "ch02_20260304021000.mp4")
    shutil.copy(data / "fights/fight/fi120.mp4", folder / "ch03_20260306120000.mp4")
    return folder


def test_a_night_of_a_real_week_is_reviewed_and_handed_over(data, tmp_path, browse):
    out, settings = tmp_path / "out", {"timezone": "Europe/Berlin", "report": {"pictures": 0, "clips": 0}}
    framesift.run(week(data, tmp_path / "cctv"), out, **settings)
    with processes.started("review", out) as command:
        page = browse(command.stdout.readline().strip())
        for name, value in {"from": "2026-03-03", "fromTime": "23:00", "to": "2026-03-04", "toTime": "06:00"}.items():
            page.locator(f"[name={name}]").fill(value)
        page.keyboard.press("Escape")
        expect(page.locator("#queue-title")).to_have_text("2 left to review")
        expect(page.locator("#facts .when")).to_have_text("Tue 2026-03-03 23:59:57 to 2026-03-04 00:00:03")
        assert page.locator("#player").evaluate(PLAYING) == 352
        with page.expect_download() as download:
            page.keyboard.type("ecd")
        expect(page.locator("#queue-title")).to_have_text("All of these are reviewed.")
        with av.open(str(download.value.path())) as clip:
            assert (download.value.suggested_filename[:15], len(list(clip.decode(video=0)))) == ("gate_2026-03-03", 60)
    framesift.score(out, trace={"bias": 0.025}, replace=True)
    with framesift.review(out) as server:
        page = browse(server.url)
        expect(page.locator("#queue li.confirmed")).to_contain_text("gate")
        expect(page.locator("#queue li.dismissed")).to_contain_text("ch02")
        page.keyboard.press("/")
        page.keyboard.type("a fire in a field\n")
        expect(page.locator("#queue-title")).to_contain_text("Most like", timeout=30_000)
        assert page.locator("#player").evaluate(PLAYING) == 352
    (hit,) = framesift.search(out, "a fire in a field", camera="gate", since="2026-03-04", until="2026-03-04 00:00:01")
    assert (hit.video, hit.time.isoformat()) == ("cctv/gate/2026-03-04/000000.mp4", "2026-03-04T00:00:01+01:00")

"""The report, opened from disk in a real browser."""

import csv
import os
import re
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import framesift
from tests.support import footage, processes
from tests.support.tables import store_with_scores

MARKUP = "</script><img src=x onerror=alert(1)>\x1b[2J"


def bump(height, frames=100):
    return np.where((np.arange(frames) >= 50) & (np.arange(frames) < 75), height, 0.1)


def test_the_first_screen_shows_the_event_and_its_clip_plays(demo, browse):
    page = browse(demo.out / "report/index.html")
    expect(page.locator(".totals").first).to_contain_text("0.4 min")
    expect(page.locator(".troubles")).to_contain_text("footage/cut_off.mp4 failed: no moov atom")
    card = page.locator("#event-list .card")
    expect(card).to_have_count(1)
    expect(card).to_be_in_viewport(ratio=1)
    expect(card).to_contain_text("more like")
    assert card.locator("video").evaluate(
        "async v => { v.muted = true; await v.play(); return [v.videoWidth, v.duration > 3] }"
    ) == [480, True]
    card.get_by_text("Heat map").click()
    expect(heat := card.locator(".heat img")).to_have_js_property("naturalWidth", 480)
    red, _, blue = np.asarray(Image.open(demo.out / "report" / heat.get_attribute("src")), float).transpose(2, 0, 1)
    assert (red - blue)[110:210, 200:300].mean() > 40 + (red - blue)[:50].mean()  # The flames, against the sky.
    clip = card.locator("video").element_handle()
    card.get_by_role("link").click()
    expect(page.locator(".timeline")).to_be_visible()
    assert clip.evaluate("v => v.paused")
    start, width = (float(page.locator(".timeline .event").get_attribute(name)) for name in ("x", "width"))
    assert (6.5 <= 16 * start / 1000 <= 10, start + width) == (True, 1000)
    expect(page.locator("#video")).to_contain_text("Nearest normal")


def test_events_filter_and_metrics_show_also_on_a_phone(tmp_path, browse):
    march, april = (datetime(2026, month, 1, tzinfo=UTC) for month in (3, 4))
    store_with_scores(tmp_path, {"north/fall1.mp4": bump(0.9)}, recorded_at=march)
    store_with_scores(tmp_path, {"north/fire1.mp4": bump(0.6)}, recorded_at=march.replace(hour=1))
    store_with_scores(tmp_path, {"south/fall2.mp4": bump(0.7), "south/calm.mp4": bump(0.2)}, recorded_at=april)
    store_with_scores(tmp_path, {"north/fall1.mp4": bump(0.0), "south/calm.mp4": bump(0.2)}, name="other")
    (tmp_path / "truth.txt").write_text(
        "fall1.mp4 Fall 50 75\nfire1.mp4 Fire 40 80\ncalm.mp4 Normal\nlost.mp4 Fall 1 2"
    )
    framesift.evaluate(tmp_path, tmp_path / "truth.txt")
    page = browse(framesift.report(tmp_path, name="model", timezone="UTC"), width=375)
    page.get_by_text("Filters").click()
    names = page.locator("#event-list a")
    expect(names).to_have_text(["north/fall1.mp4", "south/fall2.mp4", "north/fire1.mp4"])
    for label, value, expected in [
        ("Kind", "fall", ["north/fall1.mp4", "south/fall2.mp4"]),
        ("Camera", "north", ["north/fall1.mp4", "north/fire1.mp4"]),
        ("Lowest score", "0.8", ["north/fall1.mp4"]),
        ("From", "2026-04-01", ["south/fall2.mp4"]),
        ("To", "2026-03-01", ["north/fall1.mp4", "north/fire1.mp4"]),
    ]:
        field = page.locator("#filters label").filter(has_text=re.compile(f"^{label}")).locator("select, input")
        choose = field.select_option if label in ("Kind", "Camera") else field.fill
        choose(value)
        expect(names).to_have_text(expected)
        choose("")
    names.last.click()
    expect(page.locator(".timeline .truth")).to_have_attribute("width", "400")
    page.get_by_role("link", name="Metrics").click()
    expect(page.get_by_role("img")).to_have_count(2)
    for text in ("1 annotated video missing", "Frame AUC", "Fire", "other"):
        expect(page.locator("#metrics")).to_contain_text(text)
    for section in ("events", "coverage", "videos", "video?name=north/fall1.mp4", "metrics"):
        page.evaluate("section => { location.hash = section }", section)
        expect(page.locator(f"#{section.partition('?')[0]}")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_users_text_stays_text_in_the_page_the_terminal_and_the_csv(tmp_path, browse):
    video = f"=cmd|{MARKUP}.mp4"
    store_with_scores(tmp_path, {video: bump(0.9)}, reason=f"+{MARKUP}", status="partial", error=MARKUP)
    page = browse(framesift.report(tmp_path))
    assert page.locator("#event-list a").text_content() == video
    page.locator("#event-list a").click()
    expect(page.locator("#video .card")).to_contain_text("onerror=alert(1)")
    expect(page.locator("img")).to_have_count(0)
    with (tmp_path / "report/events.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["video"], row["reason"], row["start_seconds"]) == (f"'{video}", f"'+{MARKUP}", "2.0")
    printed = processes.framesift("status", tmp_path).stdout
    assert ("\x1b" in printed, "\\x1b[2J" in printed) == (False, True)


def test_pictures_can_be_left_out_and_sources_can_be_gone(demo, demo_copy, browse):
    framesift.report(demo_copy, report={"pictures": 0, "clips": 0})
    assert not os.listdir(demo_copy / "report/media")
    away = shutil.move(demo.footage, demo_copy.parent / "away")
    try:
        page = browse(framesift.report(demo_copy))
    finally:
        shutil.move(away, demo.footage)
    expect(page.locator("#event-list .card")).to_have_count(1)
    expect(page.locator(".media")).to_have_count(0)


def test_an_unknown_score_set_is_named(demo_copy):
    with pytest.raises(framesift.UsageError, match="no scores 'trm'; OUT has trace"):
        framesift.report(demo_copy, name="trm")


def test_times_and_scores_have_one_value_everywhere(tmp_path, browse):
    store_with_scores(tmp_path, {"gate/20260301081500.mp4": np.where(np.arange(99) >= 49, 0.8151, 0)})
    page = browse(framesift.report(tmp_path, timezone="Europe/Berlin"))
    expect(page.locator(".card .when")).to_have_text("Sun 2026-03-01 08:15:02 to 08:15:04")
    page.get_by_label("Lowest score").fill(page.locator(".card .score").inner_text())
    expect(page.locator(".card .span")).to_have_text(span := "0:00:02.0 to 0:00:04.0")
    page.locator(".card a").click()
    expect(page.locator("#video .span")).to_have_text(span)
    expect(page.locator("#video")).to_contain_text("0:00:04.0 long")
    expect(page.locator(".axis .last")).to_have_text("0:00:04.008:15:04")
    page.get_by_role("link", name="Videos").click()
    expect(page.locator("#video-list td").nth(3)).to_have_text("0:00:04.0")
    with (tmp_path / "report/events.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    values = [row[key] for key in ("start_seconds", "end_seconds", "peak_score", "start_time")]
    assert values == ["2.0", "4.0", "0.82", "2026-03-01 08:15:02"]


def test_filters_count_the_undated_and_tell_no_footage_from_no_incident(tmp_path, browse):
    videos = {"gate/20260301081500.mp4": bump(0.9), "gate/20260303081500.mp4": bump(0.2), "shed/a.mp4": bump(0.9)}
    store_with_scores(tmp_path, videos)
    page = browse(framesift.report(tmp_path))
    for day, sentence in {"01": "1 of 2 incidents", "02": "There is no footage", "03": "No incident matches"}.items():
        for end in ("from", "to"):
            page.locator(f"[name={end}]").fill(f"2026-03-{day}")
        expect(page.locator("#event-count")).to_contain_text(sentence)
        expect(page.locator("#event-count")).to_contain_text("1 undated incident")
    page.get_by_role("link", name="Coverage").click()
    expect(page.locator(".strip + span")).to_have_text(["4 s, no incidents", "No footage", "4 s, 1 incident"])
    page = browse(framesift.report(tmp_path, since="2026-03-01", until="2026-03-02"))
    expect(page.locator(".totals").first).to_contain_text("undated, and left out1")
    expect(page.locator("#event-list .card")).to_have_count(1)


def test_back_and_reload_restore_the_filters_the_scroll_and_the_focus(tmp_path, browse):
    store_with_scores(tmp_path, {f"{kind}{number}.mp4": bump(0.9) for kind in ("fall", "fire") for number in range(40)})
    page = browse(framesift.report(tmp_path))
    page.get_by_label("Kind").select_option("fire")
    page.get_by_role("button", name="Show more").click()
    (link := page.locator("#event-list a").nth(30)).scroll_into_view_if_needed()
    name, scroll = link.inner_text(), page.evaluate("scrollY")
    link.click()
    expect(page.locator(".timeline")).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("#event-list .card")).to_have_count(40)
        expect(page.get_by_label("Kind")).to_have_value("fire")
        expect(page.locator(":focus")).to_have_text(name)
        assert page.evaluate("scrollY") == scroll > 0


def test_a_short_event_in_a_day_long_video_can_be_read_and_zoomed_to(tmp_path, browse):
    scores = np.full(24 * 3600 * 25, 0.1)
    scores[18 * 3600 * 25 :][:50] = 0.9
    store_with_scores(tmp_path, {"gate/20260301000000.mp4": scores})
    page = browse(framesift.report(tmp_path, timezone="Asia/Tokyo"))
    page.locator(".card a").click()
    box = page.locator(".timeline").bounding_box()
    page.mouse.move(x := box["x"] + 0.75 * box["width"] - 1, y := box["y"] + 50)
    expect(page.locator("output")).to_have_text(re.compile(r"2026-03-01 17:5\d:\d\d .* score 0\.90"))
    page.mouse.down()
    page.mouse.move(x + 20, y)
    page.mouse.up()
    expect(page.locator(".axis .first")).to_contain_text("17:5")
    page.get_by_role("button", name="Zoom to it").click()
    page.reload()
    expect(page.locator(".axis .first")).to_have_text("17:59:58.017:59:58")


def test_hits_misses_and_false_alarms_are_marked_and_listed(tmp_path, browse):
    store_with_scores(tmp_path, {"hit.mp4": bump(0.9), "miss.mp4": bump(0.2), "alarm.mp4": bump(0.8)})
    (tmp_path / "truth.txt").write_text("hit.mp4 50 75\nmiss.mp4 50 75\nalarm.mp4 Normal")
    framesift.evaluate(tmp_path, tmp_path / "truth.txt")
    page = browse(framesift.report(tmp_path))
    expect(page.locator("#event-list .tag")).to_have_text(["hit", "false alarm"])
    page.get_by_role("link", name="Metrics").click()
    expect(page.locator("#outcomes a")).to_have_text(["hit.mp4", "miss.mp4", "alarm.mp4"])
    page.locator("#outcomes summary").nth(1).click()
    page.get_by_role("link", name="miss.mp4").click()
    expect(page.locator(".timeline .missed")).to_have_count(1)


def test_a_long_events_clip_says_that_it_is_an_excerpt(tmp_path, cheap, browse):
    footage.noisy(tmp_path / "a.mp4", 750)
    page = browse(framesift.run(tmp_path / "a.mp4", tmp_path / "out", novelty={"threshold": 0.01}, **cheap).report)
    expect(page.locator(".excerpt")).to_have_text(re.compile(r"Excerpt: 0:00:\d\d\.\d to 0:00:\d\d\.\d"))

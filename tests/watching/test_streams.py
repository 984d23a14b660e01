import csv
import itertools
import json
import socket
import threading
import time
from contextlib import suppress
from datetime import datetime

import numpy as np
import psutil
import pytest

import framesift
from framesift.watching import preview
from framesift.watching.segments import delete_old
from tests.support import footage, processes, tables
from tests.support.streams import CAMERA, PASSWORD, http_camera

SHORT = {"segment_seconds": 2}


def segments(out):
    return sorted(out.glob("recordings/*/*/*.mkv"))


def scored(out):
    return len(list(out.glob("scores/*/*.parquet")))


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    return footage.write(tmp_path_factory.mktemp("camera") / "a.mp4", 1000, options=CAMERA)


def test_a_real_incident_is_flagged_live_through_a_restart_of_the_server(data, rtsp, tmp_path):
    pictures = footage.decoded(next((data / "ucf-crime/videos").glob("Assault*")))
    calm, incident = (
        footage.encode(tmp_path / f"{name}.mp4", frames, (320, 240), options=CAMERA, fps=30)
        for name, frames in {"calm": [np.full_like(pictures[0], 90)] * 60, "incident": pictures[:240]}.items()
    )
    out, began, lines = tmp_path / "out", {}, []
    with processes.started(
        "watch", f"gate={rtsp.url()}", "--out", out, "--json", "--set=watch.segment_seconds=6"
    ) as job:
        threading.Thread(target=lambda: lines.extend(job.stdout), daemon=True).start()

        def said(words):
            found = [line for line in lines if words in line]
            assert found or job.poll() is None, lines
            return found

        processes.wait_for(lambda: said("no stream"))
        with rtsp.running(), rtsp.publishing(itertools.repeat(calm)):
            listening = psutil.Process(rtsp.process.pid).net_connections()
            assert len({each.laddr for each in listening}) == 1
            processes.wait_for(lambda: said("Watching") and scored(out))
        processes.wait_for(lambda: len(said("no stream")) == 2)
        files = itertools.chain([calm, calm, incident], itertools.repeat(calm))
        with rtsp.running(), rtsp.publishing(files, began=lambda file: began.setdefault(file, time.time())):
            processes.wait_for(lambda: said('"provisional": false'))
            assert not [each for each in job.children() if PASSWORD in str(each.cmdline())]
    live, stored = (json.loads(said(f'"provisional": {x}')[0]) for x in ("true", "false"))
    assert lines.index(said('"provisional": true')[0]) < lines.index(said('"provisional": false')[0])
    for each in (live, stored):
        assert each["camera"] == "gate"
        assert -2 < datetime.fromisoformat(each["start_time"]).timestamp() - began[incident] < 8
    assert len(list(csv.DictReader((out / "recordings/gate/gaps.csv").read_text().splitlines()))) == 2
    assert footage.decoded(framesift.clip(out, stored["id"], tmp_path / "clip.mp4"))
    framesift.report(out)
    assert not [x for x in out.rglob("*") if x.is_file() and PASSWORD.encode() in x.read_bytes()]
    assert PASSWORD not in "".join(lines)


def test_a_kill_loses_nothing_that_was_recorded_and_the_store_equals_a_batch_run(
    rtsp, numbered, tmp_path, tiny_clip, watching
):
    out, flags = tmp_path / "out", [f"--set={key}={value}" for key, value in tiny_clip.items()]
    command = ["watch", f"gate={rtsp.url()}", "--out", out, "--set=watch.segment_seconds=3", *flags]
    with rtsp.running(), rtsp.publishing([numbered]), processes.started(*command):
        processes.wait_for(lambda: scored(out) >= 2, 40)
        count = len(segments(out))
        processes.wait_for(lambda: len(segments(out)) > count, 10)
        time.sleep(1.5)
    pictures = [footage.decoded(each) for each in segments(out)]
    first = footage.number_on(pictures[0][0])
    assert len(pictures[-1]) > 25
    np.testing.assert_array_equal(
        recorded := np.concatenate(pictures), footage.decoded(numbered)[first : first + len(recorded)]
    )
    with watching(f"gate={rtsp.url()}", out, **tiny_clip) as watch:
        watch.wait_for(lambda: scored(out) == len(pictures))
    framesift.run(out / "recordings", tmp_path / "batch", **tiny_clip)
    assert tables.read(out / "videos").equals(tables.read(tmp_path / "batch/videos"))
    assert set(tables.column(out / "videos", "status")) == {"ok"}
    tables.assert_same_features(out / "features/motion", tmp_path / "batch/features/motion")
    np.testing.assert_allclose(
        *(tables.column(x / "scores/trace", "score") for x in (out, tmp_path / "batch")), atol=1e-3
    )


@pytest.mark.parametrize(("kind", "coding"), [("mpegts", {}), ("mpjpeg", {"codec": "mjpeg", "pix_fmt": "yuvj420p"})])
def test_an_http_stream_is_previewed_and_only_scored_segments_of_ours_are_deleted(
    tmp_path, cheap, watching, kind, coding
):
    video, out = (
        footage.noisy(tmp_path / "a.mkv" if coding else tmp_path / "a.mp4", 100, format="mov", **coding),
        tmp_path / "out",
    )
    theirs = footage.noisy(out / "recordings/yard/2020-01-01/2020-01-01T00-00-00.000Z.mkv", 20, format="matroska")
    limits = SHORT | {"keep_gigabytes": 1e-9}
    with http_camera(video, kind) as camera, watching(f"yard={camera.url}/live", out, watch=limits, **cheap) as watch:
        watch.wait_for(lambda: scored(out) >= 4 and any(provisional for _, provisional, _ in watch.told))
    rows = tables.rows(out / "videos").values()
    assert [row["frames"] for row in rows if row["seconds"] > 1] == pytest.approx([50] * (len(rows) - 1), abs=26)
    assert theirs.exists()
    assert len(segments(out)) < len(rows)
    assert {each.camera for each, _, _ in watch.told} == {"yard"}


def test_the_oldest_segments_go_first(tmp_path):
    paths = [tmp_path / f"2026-01-0{day}/2026-01-0{day}T00-00-00.000Z.mkv" for day in (1, 2, 3, 4)]
    for path in paths:
        path.parent.mkdir()
        path.write_text("Recorded by framesift watch")
    delete_old([(str(path), 10) for path in paths[::-1]], 10, 0)
    assert [path.exists() for path in paths] == [False, True, True, True]
    delete_old([(str(path), 10) for path in paths[1:]], 0, datetime.fromisoformat("2026-01-03T12:00Z").timestamp())
    assert [path.parent.exists() for path in paths] == [False, False, False, True]


def test_a_watch_that_is_behind_says_so_and_catches_up_from_the_segments(
    numbered, tmp_path, cheap, watching, monkeypatch, capsys
):
    monkeypatch.setattr(preview, "_BEHIND_SECONDS", -5)
    with http_camera(numbered) as camera, watching(f"{camera.url}/live", tmp_path, watch=SHORT, **cheap) as watch:
        watch.wait_for(lambda: scored(tmp_path) >= 2)
    assert capsys.readouterr().err.count("behind the stream") == 1
    assert not any(provisional for _, provisional, _ in watch.told)


@pytest.mark.parametrize(("path", "message"), [("/moved", "redirects"), ("/list.m3u8", "not a stream")])
def test_http_opens_no_other_url(numbered, tmp_path, cheap, path, message):
    with http_camera(numbered) as camera, pytest.raises(framesift.UsageError, match=message):
        framesift.watch(camera.url + path, tmp_path, on_incident=print, **cheap)
    assert set(camera.asked) == {path}


def test_rtsp_follows_no_redirection(tmp_path, cheap):
    def redirect():
        with suppress(OSError), first.accept()[0] as client:
            client.recv(4096)
            client.sendall(f"RTSP/1.0 302 Moved\r\nCSeq: 1\r\nLocation: {urls[1]}\r\n\r\n".encode())

    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as other:
        urls = [f"rtsp://127.0.0.1:{each.getsockname()[1]}/a" for each in (first, other)]
        threading.Thread(target=redirect, daemon=True).start()
        with pytest.raises(framesift.UsageError, match="redirects"):
            framesift.watch(urls[0], tmp_path, on_incident=print, **cheap)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_a_wrong_password_is_refused_and_never_shown(rtsp, numbered, tmp_path, plugins):
    (job := tmp_path / "job.yaml").write_text(f"sources: [{rtsp.url(password='wrongWord')}\n")
    said = processes.framesift("watch", "--job", job, "--out", tmp_path / "out", expect=2).stderr
    said += processes.framesift(
        "run", f"gate={rtsp.url(password='wrongWord')}", "--out", tmp_path / "out", expect=2
    ).stderr
    with rtsp.running(), rtsp.publishing([numbered]):
        flags = ["--out", tmp_path / "out", "--encoder=thumbnail", "--scorer=novelty"]
        said += processes.framesift("watch", rtsp.url(password="wrongWord"), *flags, expect=2).stderr
    assert "refuses the user or the password" in said
    assert "framesift watch" in said
    assert "wrongWord" not in said


def test_a_full_disk_stops_it(tmp_path, unshare, plugins):
    (disk := tmp_path / "disk").mkdir()
    before = [*unshare, "--mount", "sh", "-c", 'mount -t tmpfs -o size=40k none disk && exec "$@"', "sh"]
    flags = ["--out=out", "--encoder=thumbnail", "--scorer=novelty", f"--set=watch.recordings={disk}"]
    with http_camera(footage.noisy(tmp_path / "a.mp4", 100)) as camera:
        done = processes.framesift("watch", f"{camera.url}/live", *flags, before=before, cwd=tmp_path, expect=1)
    assert "No space left on device; make room" in done.stderr

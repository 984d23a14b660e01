"""Files as recorders, cameras and data sets really write them."""

import io
import itertools
import re
import shutil
import struct
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

import framesift
from framesift.files import locate
from framesift.reviewing.footage import frames_from
from framesift.store import Store
from tests.support import footage, tables

NO_B_FRAMES = {"preset": "veryfast", "bf": "0", "g": "10"}
HOURS_3 = 3 * 3600


def run(folder, cheap, **settings):
    framesift.run(folder / "in", folder / "out", **cheap, **settings)
    return {video.removeprefix("in/"): row for video, row in tables.rows(folder / "out/videos").items()}


def facts(row):
    return row["status"], row["frames"], round(row["seconds"], 1)


def paused(path, before=25, **options):
    return footage.write(path, 50, ticks=[n + 25 * HOURS_3 * (n >= before) for n in range(50)], **options)


def remux(source, target, keep=lambda number: True, shift=0, **muxing):
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(source)) as given, av.open(str(target), "w", **muxing) as made:
        stream = made.add_stream_from_template(given.streams.video[0])
        for number, packet in enumerate(given.demux(video=0)):
            if packet.size and keep(number):
                packet.stream, ticks = stream, round(shift / packet.time_base)
                packet.pts, packet.dts = packet.pts + ticks, packet.dts and packet.dts + ticks
                made.mux(packet)
    return target


def with_tracks(path, *tracks):
    """Each track is a size, and the number on its first frame."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        streams = [container.add_stream("libx264", 25, footage.H264, width=w, height=h) for (w, h), _ in tracks]
        for number in range(30):
            for stream, (size, first) in zip(streams, tracks, strict=True):
                picture = av.VideoFrame.from_ndarray(footage.numbered(first + number, *size), "rgb24")
                picture.pts = number
                container.mux(stream.encode(picture))
        for stream in streams:
            container.mux(stream.encode(None))


def jpegs(count):
    for number in range(count):
        Image.fromarray(footage.numbered(number)).save(data := io.BytesIO(), "JPEG")
        yield data.getvalue()


@pytest.mark.parametrize(("suffix", "before"), [("mkv", 25), ("mp4", 25), ("ts", 25), ("flv", 25), ("mkv", 1)])
def test_nothing_spans_a_pause_and_times_after_it_stay_true(tmp_path, cheap, suffix, before):
    paused(tmp_path / f"in/gate/20260301_220000.{suffix}", before, options=NO_B_FRAMES)
    (row,) = run(tmp_path, cheap, timezone="UTC", novelty={"threshold": 1e-30}).values()
    stop, resume = before / 25, before / 25 + HOURS_3
    assert (*facts(row), row["fps"]) == ("ok", 50, 2, pytest.approx(25))
    assert row["pauses"] == [pytest.approx([stop, resume])]
    snippets = tables.read(tmp_path / "out/features/thumbnail").to_pylist()
    assert [each["start_frame"] for each in snippets] == [*range(0, before, 16), *range(before, 50, 16)]
    assert max(each["end_seconds"] - each["start_seconds"] for each in snippets) == pytest.approx(0.64)
    results = framesift.open(tmp_path / "out")
    assert results.scores()["seconds"].to_numpy() == pytest.approx(
        [n / 25 + HOURS_3 * (n >= before) for n in range(50)]
    )
    assert all(
        each["end_seconds"] <= stop + 1e-6 or each["start_seconds"] >= resume - 1e-6
        for each in results.events().to_pylist()
    )
    coverage = framesift.status(tmp_path / "out").coverage["gate"]
    assert coverage == pytest.approx({"2026-03-01": stop, "2026-03-02": 2 - stop}, abs=0.05)
    during = framesift.events(tmp_path / "out", since="2026-03-01 23:00", until="2026-03-01 23:30")
    assert (list(during), during.footage_seconds) == ([], {"gate": 0})


def test_an_event_ends_at_a_pause(tmp_path, tiny_clip):
    paused(tmp_path / "in/a.mkv")
    run(tmp_path, tiny_clip, trace={"threshold": 1e-30})
    events = framesift.open(tmp_path / "out").events().to_pylist()
    assert [(each["start_seconds"], each["end_seconds"]) for each in events] == [
        pytest.approx((0, 1)),
        pytest.approx((HOURS_3 + 1, HOURS_3 + 2)),
    ]


def test_a_time_lapse_has_no_pause(tmp_path, cheap):
    footage.write(tmp_path / "in/a.mkv", 20, ticks=[1500 * n for n in range(20)], options=NO_B_FRAMES)
    (row,) = run(tmp_path, cheap).values()
    assert (row["pauses"], row["fps"]) == ([], pytest.approx(1 / 60, abs=1e-6))


@pytest.mark.parametrize("starts", [(0, 0, 0), (5000, 0), (0, 2), (2**33 / 90_000 - 1,)], ids=str)
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_time_carries_on_where_a_clock_restarts_or_wraps(tmp_path, cheap, starts, codec):
    part = footage.write(tmp_path / "part.ts", 50, codec=codec)
    pieces = [remux(part, tmp_path / "piece.ts", shift=start + 0.2).read_bytes() for start in starts]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/joined.ts").write_bytes(b"".join(pieces))
    assert facts(run(tmp_path, cheap)["joined.ts"]) == ("ok", 50 * len(starts), 2 * len(starts))


def test_a_clip_from_joined_segments_shows_the_right_one(tmp_path, cheap):
    (tmp_path / "in").mkdir()
    parts = [footage.write(tmp_path / "part.ts", 100, first=first).read_bytes() for first in (0, 100, 200)]
    (tmp_path / "in/joined.ts").write_bytes(b"".join(parts))
    run(tmp_path, cheap)
    (row,) = Store.open(str(tmp_path / "out")).videos.all().values()
    for seconds in (1, 5, 11):
        with frames_from(row, seconds, locate(tmp_path)) as frames:
            assert footage.number_on(next(frames).rgb()) == 25 * seconds


def test_lost_packets_cost_only_their_frames_and_are_never_ok(tmp_path, cheap):
    options = {"x265-params": "log-level=none:bframes=0:keyint=250:ref=1:pools=none"}
    hevc = footage.write(tmp_path / "a.mkv", 60, codec="libx265", options=options)
    remux(hevc, tmp_path / "in/lost.mkv", keep=lambda number: number != 5)
    remux(footage.write(tmp_path / "b.ts", 30), tmp_path / "in/no-first-keyframe.ts", keep=lambda number: number > 0)
    rows = run(tmp_path, cheap)
    assert facts(rows["lost.mkv"])[:2] == ("partial", 59)
    assert rows["no-first-keyframe.ts"]["error"] == "only 5 of its 29 frames could be decoded"


def test_the_main_stream_and_every_lens_are_read_once(tmp_path, cheap):
    with_tracks(tmp_path / "in/sub-first.mkv", ((80, 60), 0), ((160, 120), 0))
    with_tracks(tmp_path / "in/lenses.mp4", ((160, 120), 0), ((80, 60), 990), ((80, 60), 0))
    rows = run(tmp_path, cheap)
    assert {video: (row["width"], row["frames"]) for video, row in rows.items()} == {
        "sub-first.mkv": (160, 30),
        "lenses.mp4": (160, 30),
        "lenses.mp4#1": (80, 30),
    }
    assert rows["lenses.mp4"]["camera"] != rows["lenses.mp4#1"]["camera"]
    moved = shutil.move(tmp_path / "in", tmp_path / "moved")
    again = framesift.run(moved, tmp_path / "out", **cheap).extraction
    assert (again.videos, again.extracted) == (3, 0)
    assert framesift.prune(tmp_path / "out") == []


def test_content_decides_what_is_footage_and_the_rest_is_counted(tmp_path, cheap, monkeypatch):
    folder = tmp_path / "in"
    mpeg = {
        "MOV001.MOD": ("mpeg2video", "vob"),
        "MOV002.TOD": ("mpeg2video", "mpegts"),
        "A.DAT": ("mpeg1video", "mpeg"),
    }
    h264 = {"a.data": "mp4", "no suffix": "matroska", "b.txt": "avi", "c.bin": "h264", "d.1": "flv"}
    for name, (codec, container) in (mpeg | {name: ("libx264", each) for name, each in h264.items()}).items():
        footage.write(folder / name, 30, codec=codec, format=container)
    part = b"--edge\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n"
    (folder / "stream.cgi").write_bytes(b"HTTP/1.0 200 OK\r\n\r\n" + b"".join(part % x for x in jpegs(30)) + b"--edge")
    (folder / "appended").write_bytes(b"".join(jpegs(30)))
    raw, frame = footage.write(tmp_path / "raw.h264", 30, options=NO_B_FRAMES).read_bytes(), itertools.count()
    records = (
        b"HXVF" + struct.pack("<III", len(unit) + 4, 40 * next(frame), 1 + (unit[0] & 31 == 1)) + b"\0\0\0\1" + unit
        for unit in re.split(b"\0?\0\0\1", raw)[1:]
    )
    (folder / "A260301_081500_081504.264").write_bytes(b"HXVS" + struct.pack("<III", 160, 120, 0) + b"".join(records))
    others = {"notes.txt": b"G" * 9000, "index.dat": bytes(4096), "one.jpg": next(jpegs(1)), "list": b"#EXTM3U\na.data"}
    for name, data in (others | {"empty.mp4": b""}).items():
        (folder / name).write_bytes(data)

    rows = run(tmp_path, cheap, timezone="UTC")
    assert rows.pop("empty.mp4")["status"] == "failed"
    assert [facts(row)[:2] for row in rows.values()] == [("ok", 30)] * 11
    assert rows["A260301_081500_081504.264"]["start_time"].isoformat() == "2026-03-01T08:15:00+00:00"
    assert framesift.status(tmp_path / "out").passed_over == sorted(str(folder / name) for name in others)
    monkeypatch.setattr("framesift.sources.footage.read_head", lambda *_: pytest.fail("a rerun opened a file"))
    assert len(framesift.run(folder, tmp_path / "out", **cheap).extraction.passed_over) == 4


def test_a_video_that_format_1_misread_is_mended_and_no_other_is_decoded(tmp_path, cheap):
    def as_format_1(video, like):
        """Give it the results of a file that was read as that release read this one."""
        row = replace(stored[f"in/{video}"], **{key: getattr(stored[f"in/{like}"], key) for key in ("frames", "width")})
        store.videos.put(replace(row, lenses=None, pauses=None, crc32=None))

    footage.write(tmp_path / "in/short.mp4", 5, size=(80, 60))
    footage.write(tmp_path / "in/hevc.mkv", 60, codec="libx265")
    with_tracks(tmp_path / "in/sub-first.mkv", ((80, 60), 0), ((160, 120), 0))
    paused(tmp_path / "in/paused.mkv")
    footage.write(tmp_path / "in/fine.mkv", 60, codec="libx265", first=7)
    right = run(tmp_path, cheap)
    stored = (store := Store.open(str(tmp_path / "out"))).videos.all()
    for video in right:
        as_format_1(video, "short.mp4" if video in ("hevc.mkv", "sub-first.mkv") else video)
    assert framesift.run(tmp_path / "in", tmp_path / "out", **cheap).extraction.extracted == 3
    assert framesift.run(tmp_path / "in", tmp_path / "out", **cheap).extraction.extracted == 0
    mended = run(tmp_path, cheap)
    assert all(mended[video] | {"crc32": 0} == right[video] | {"crc32": 0} for video in right)
    assert np.unique(tables.column(tmp_path / "out/scores/novelty", "video")).size == 5

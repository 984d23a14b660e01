"""Which frames each encoder sees, through the decoder's real wire."""

import itertools
import socket
import threading
import zipfile
from functools import partialmethod

import numpy as np
import pytest

import framesift
from framesift.encoders.clip import ClipSpec
from framesift.encoders.i3d import I3DSpec
from framesift.encoders.timesformer import TimesformerSpec
from framesift.extraction.decoder_process import OrderRunner
from framesift.extraction.messages import Again, Ending, Failure, Order, Reading, Split, Wire
from framesift.extraction.supervisor import Supervisor
from framesift.files import locate
from framesift.sources.discovery import Discovery
from framesift.video.reader import EntryPoint, open_video
from framesift.video.sampling import Sampler, Sampling
from framesift.video.spans import Span
from tests.support import footage, tables
from tests.support.footage import OPEN_GOP, number_on, write

WHOLE = Span()
EVERY_ENCODER = {
    name: Sampling(16, spec.picks(16))
    for name, spec in {"clip": ClipSpec(), "i3d": I3DSpec(), "timesformer": TimesformerSpec()}.items()
}


def decode(path, samplings, span=WHOLE, span_seconds=None, scratch=None):
    """How it ended, and for each sampling its snippets as (start, end, start seconds, numbers on the frames)."""
    scratch = locate(scratch or path.parent) / "scratch"
    (source,) = Discovery(scratch, scratch).footage([str(path)]).videos
    ours, theirs = (Wire(end) for end in socket.socketpair())
    decoding = OrderRunner(Order(source, scratch, samplings, "pyav", span, span_seconds), theirs)
    threading.Thread(target=lambda: theirs.send(decoding.run()), daemon=True).start()
    seen = {name: [] for name in samplings}
    ours.socket.settimeout(60)
    with ours.socket, theirs.socket:
        while not isinstance(message := ours.receive(), Ending):
            for start, end in itertools.pairwise(message.edges if message else []):
                numbers = [number_on(picture) for picture in ours.fill(np.empty(message.shape, np.uint8))]
                seen[message.name].append((start, end, message.seconds[start - message.edges[0]], numbers))
    return message, seen


def test_each_encoder_sees_its_frames_and_the_tail_is_padded(tmp_path):
    reading, seen = decode(write(tmp_path / "a.mp4", 37), EVERY_ENCODER)
    assert (reading.frames, reading.seconds) == (37, pytest.approx(1.48))
    assert seen["clip"] == [(0, 16, 0, [8]), (16, 32, 0.64, [24]), (32, 37, 1.28, [36])]
    assert [numbers for *_, numbers in seen["i3d"]] == [[*range(16)], [*range(16, 32)], [32, 33, 34, 35] + [36] * 12]
    assert [numbers for *_, numbers in seen["timesformer"]] == [
        [0, 0, 0, 0, 3, 7, 11, 15],
        [3, 7, 11, 15, 19, 23, 27, 31],
        [19, 23, 27, 31, 35, 36, 36, 36],
    ]


def test_settings_change_the_frames(tmp_path):
    samplings = {
        "first": Sampling(10, ClipSpec(frame="first").picks(10)),
        "last": Sampling(10, ClipSpec(frame="last").picks(10)),
        "window": Sampling(10, TimesformerSpec(window=8).picks(10)),
        "slower": Sampling(4, (0, 1, 2, 3), fps=5),
        "faster": Sampling(4, (0, 1, 2, 3), fps=50),
    }
    _, seen = decode(write(tmp_path / "a.mp4", 40), samplings)
    assert {name: snippets[1][3] for name, snippets in seen.items()} == {
        "first": [10],
        "last": [19],
        "window": [*range(12, 20)],
        "slower": [20, 25, 30, 35],
        "faster": [2, 2, 3, 3],
    }
    for snippets in seen.values():
        assert [frame for start, end, *_ in snippets for frame in range(start, end)] == list(range(40))


def test_a_long_pause_makes_no_empty_snippets(tmp_path):
    _, seen = decode(write(tmp_path / "a.mkv", 4, ticks=[0, 1, 90_000, 90_001]), {"a": Sampling(16, (0,), fps=25)})
    assert [(start, end, numbers) for start, end, _, numbers in seen["a"]] == [(0, 2, [0]), (2, 4, [2])]


def test_the_size_may_change_within_a_snippet(tmp_path):
    parts = write(tmp_path / "a.ts", 20), write(tmp_path / "b.ts", 28, first=20, size=(320, 240))
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    _, seen = decode(tmp_path / "both.ts", EVERY_ENCODER)
    assert [number for *_, numbers in seen["i3d"] for number in numbers] == list(range(48))


LONG = {
    "closed GOP": {},
    "open GOP": {"options": OPEN_GOP},
    "HEVC": {"codec": "libx265"},
    "variable rate": {"ticks": np.cumsum(np.random.default_rng(0).integers(1, 4, 600)).tolist(), "options": OPEN_GOP},
    "edit list": {"ticks": range(-10, 590)},
}


@pytest.mark.parametrize("kind", LONG)
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_spans_see_what_one_reading_sees(tmp_path, kind, suffix):
    path = write(tmp_path / f"long.{suffix}", 600, **LONG[kind])
    samplings = EVERY_ENCODER | {"resampled": Sampling(7, (-3, 0, 6), fps=10)}
    whole, expected = decode(path, samplings)
    split, _ = decode(path, samplings, span_seconds=whole.seconds / 3)
    readings, parts = zip(*(decode(path, samplings, span) for span in split.spans), strict=True)
    assert len(split.spans) == 3
    assert {name: [snippet for part in parts for snippet in part[name]] for name in samplings} == expected
    assert all(left.seams[1] == right.seams[0] != 0 for left, right in itertools.pairwise(readings))
    assert (readings[-1].frames, readings[-1].seconds) == (whole.frames, whole.seconds)


def test_a_seam_exposes_a_seek_that_is_one_frame_off(tmp_path):
    path = write(tmp_path / "long.mp4", 400)
    first, second = decode(path, EVERY_ENCODER, span_seconds=8)[0].spans
    entry = second.entry
    wrong = Span(
        second.start,
        None,
        second.seam_frames,
        EntryPoint(entry.position, entry.timestamp, entry.packets_before + 1, entry.origin),
    )
    assert decode(path, EVERY_ENCODER, first)[0].seams[1] != decode(path, EVERY_ENCODER, wrong)[0].seams[0]


@pytest.mark.parametrize("name", ["long.ts", "long.mkv"])
def test_a_video_with_a_pause_is_one_span(tmp_path, name):
    path = write(tmp_path / name, 400, ticks=[number + 200 * (number > 99) for number in range(400)])
    assert [span.whole for span in decode(path, EVERY_ENCODER, span_seconds=4)[0].spans] == [True]


def test_a_stored_member_that_decodes_but_fails_its_checksum_is_a_failure(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(write(tmp_path / "a.mp4"), "a.mp4")
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"x264 - core", b"x264 - c0re"))
    ending, _ = decode(tmp_path / "a.zip", EVERY_ENCODER)
    assert ending == Failure("its checksum does not match the one in the zip; download the archive again")


@pytest.fixture(scope="module")
def large_video(tmp_path_factory):
    pictures = (np.random.default_rng(seed).integers(256, size=(120, 160, 3), dtype=np.uint8) for seed in range(2400))
    options = {"qp": "0", "preset": "ultrafast", "g": "25"}
    return footage.encode(tmp_path_factory.mktemp("large") / "large.mp4", pictures, (160, 120), options=options)


@pytest.mark.parametrize("packing", ["small", "large", "stored", "deflated", "spans"])
def test_reading_from_s3_fetches_little_more_than_the_video(tmp_path, s3, bucket, relay, large_video, packing):
    path = footage.noisy(tmp_path / "small.mp4", 200) if packing in ("small", "deflated") else large_video
    size, uploaded = path.stat().st_size, path
    if packing in ("stored", "deflated"):
        with zipfile.ZipFile(
            uploaded := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED * (packing == "deflated")
        ) as archive:
            archive.write(path, "a.mp4")
    s3.put_file(str(uploaded), uri := f"{bucket}/{uploaded.name}")
    before, samplings = relay.fetched, {"clip": EVERY_ENCODER["clip"]}
    ending, _ = decode(uri, samplings, span_seconds=5 if packing == "spans" else None, scratch=tmp_path)
    assert isinstance(ending, Split) == (packing == "spans")
    endings = (
        [decode(uri, samplings, span, scratch=tmp_path)[0] for span in ending.spans] if packing == "spans" else [ending]
    )
    assert all(isinstance(each, Reading) for each in endings)
    assert 0.9 * size < relay.fetched - before < 1.2 * size


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize(("codec", "options"), [("libx264", None), ("libx264", footage.OPEN_GOP), ("libx265", None)])
@pytest.mark.parametrize("sampling", [Sampling(16, (8,)), Sampling(5, (-8, 0, 2, 4), fps=10)], ids=["frames", "ticks"])
def test_frames_that_nothing_needs_go_undecoded_and_the_picked_ones_are_exact(tmp_path, name, codec, options, sampling):
    path = footage.noisy(tmp_path / name, 203, codec=codec, options=options)
    truth, sampler, picked = footage.decoded(path), Sampler(sampling), []
    with path.open("rb") as file, open_video(file) as video:
        frames = list(video.frames(None, [], [sampling], drops_unused=True))
    assert [(each.index, each.seconds) for each in frames] == [(n, pytest.approx(n / 25)) for n in range(203)]
    assert sum(each.stands_in for each in frames) > 203 / 5 or codec == "libx265"
    for snippet in [*(each for frame in frames for each in sampler.add(frame)), *sampler.close(203 / 25)]:
        picked += snippet.picked
    assert len(picked) >= 13
    for frame in picked:
        np.testing.assert_array_equal(frame.decoded.to_ndarray(format="rgb24"), truth[frame.index])


def test_a_wrongly_foreseen_pick_has_the_video_read_again(tmp_path, cheap, monkeypatch):
    video = footage.noisy(tmp_path / "a.mp4", 200)
    framesift.extract(video, tmp_path / "right", **cheap)
    monkeypatch.setattr(Sampling, "picks_frame", lambda *_: False)
    assert decode(video, {"one": Sampling(16, (5,))})[0] == Again()
    monkeypatch.setattr(Supervisor, "decode", partialmethod(refuse_short_cuts, Supervisor.decode))
    framesift.extract(video, tmp_path / "again", **cheap)
    tables.assert_same_features(tmp_path / "right/features", tmp_path / "again/features")


def refuse_short_cuts(self, decode, order, deliver):
    ending = decode(self, order, deliver)
    return Again() if order.drops_unused else ending

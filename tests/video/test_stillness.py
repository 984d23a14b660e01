"""Skipping what is still may cost no incident, no frame and no true time."""

import av
import numpy as np
import pytest

import framesift
from benchmarks import still_footage
from framesift.video.reader import open_video
from tests.support import footage, tables

SIZE = (640, 360)
CODINGS = [*still_footage.CODINGS, ("libx264", footage.OPEN_GOP)]


def has_figure(luma):
    return (luma[185:210, 190:270] < 70).all(axis=0).sum() > 8


@pytest.mark.parametrize("coding", CODINGS, ids=str)
def test_a_figure_that_crosses_between_two_keyframes_is_decoded(tmp_path, coding):
    crossings = [(10.04, 11.04), (14.96, 15.96)]
    path = still_footage.write(tmp_path / "a.mkv", coding, 20, SIZE, crossings=crossings)
    with av.open(str(path)) as container:
        truth = [(each.time, each.to_ndarray(format="gray")) for each in container.decode(video=0)]
    with path.open("rb") as file, open_video(file) as video:
        frames = list(video.frames(exact=[]))
    assert video.damage is None
    assert [(each.index, each.seconds) for each in frames] == [(n, pytest.approx(x)) for n, (x, _) in enumerate(truth)]
    assert len({id(each.decoded) for each in frames}) < 0.7 * len(frames)
    with_figure = [number for number, (_, luma) in enumerate(truth) if has_figure(luma)]
    assert len(with_figure) == 50
    for number in with_figure:
        np.testing.assert_array_equal(frames[number].decoded.to_ndarray(format="gray"), truth[number][1])


def fresh(out, name):
    """When each snippet starts that has an embedding of its own."""
    embeddings, starts = (tables.column(out / "features" / name, each) for each in ("embedding", "start_seconds"))
    return starts[np.append(True, (embeddings[1:] != embeddings[:-1]).any(axis=1))]


@pytest.mark.parametrize("span_seconds", [600, 15])
def test_the_network_rests_while_only_the_clock_moves(tmp_path, tiny_clip, span_seconds, capsys):
    path = still_footage.write(tmp_path / "a.mp4", CODINGS[0], 44, SIZE, crossings=[(36.5, 37.5)])
    framesift.run(path, tmp_path / "out", span_seconds=span_seconds, **tiny_clip)
    assert "read in order" not in capsys.readouterr().err
    looks = fresh(tmp_path / "out", "motion")
    assert {36.52, 37.0} <= set(looks)
    assert len(looks) < 88 / 3
    boxes = tables.column(tmp_path / "out/features/motion", "box")
    assert boxes[73] == pytest.approx([0.28, 0.46, 0.38, 0.64], abs=0.06)
    assert framesift.open(tmp_path / "out").scores()["seconds"].to_numpy() == pytest.approx(np.arange(1100) / 25)
    framesift.extract(path, tmp_path / "full", encoders="clip", **tiny_clip)
    assert len(fresh(tmp_path / "full", "clip")) == 69


def test_smoke_that_grows_too_slowly_for_any_two_keyframes_is_followed(tmp_path, tiny_clip):
    framesift.extract(
        still_footage.write(tmp_path / "a.mp4", CODINGS[0], 90, (320, 180), smoke=0.5), tmp_path / "out", **tiny_clip
    )
    for name in ("motion", "clip"):  # No 10 levels of smoke go unseen.
        assert np.diff([*fresh(tmp_path / "out", name), 90]).max() <= 20

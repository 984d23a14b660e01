import shutil

import numpy as np
import pytest
from PIL import Image

import framesift
from tests.support import footage, tables


def save(folder, pattern, numbers, draw=footage.numbered):
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.fromarray(draw(number)).save(folder / pattern.format(number))


@pytest.fixture
def data_set(tmp_path):
    root = tmp_path / "set"
    save(root / "frames/01_0014", "{:03}.jpg", range(20))
    save(root / "Test001", "{:03}.tif", range(1, 21), lambda number: footage.numbered(number)[..., 1])
    save(root / "Test001_gt", "{:03}.bmp", range(1, 21), lambda number: np.uint8(np.eye(60) * 40 * (number % 3)))
    save(root / "other", "{:03}.png", range(20), lambda number: np.uint8(np.eye(60) * 255))
    save(root / "unpadded", "frame{}.png", range(1, 21))
    save(root / "every fifth", "img_{:05}.JPG", range(0, 100, 5))
    save(root / "gaps", "{}.png", [*range(10), *range(13, 23)])
    save(root / "snapshots", "IMG_{}.jpg", range(4))
    save(root / "alarms", "{}.jpg", [number**2 for number in range(20)])
    return root


@pytest.mark.parametrize("place", ["folder", "zip", "gztar", "bucket"])
def test_numbered_frames_are_a_video_and_masks_and_snapshots_are_not(tmp_path, data_set, cheap, place, request, capsys):
    source = data_set if place in ("folder", "bucket") else shutil.make_archive(tmp_path / "set", place, data_set)
    if place == "bucket":
        request.getfixturevalue("s3").put(str(data_set), source := f"{request.getfixturevalue('bucket')}/set", True)
    result = framesift.run(source, tmp_path / "out", snippet_frames=1, **cheap)
    rows = {video.partition("/")[2]: row for video, row in tables.rows(tmp_path / "out/videos").items()}
    assert "Assumed 25 frames a second for 5 folders" in capsys.readouterr().err
    assert len(result.extraction.passed_over) == 64
    assert not list(tmp_path.glob("out/.framesift/unpacked/*"))
    assert {video: (row["frames"], row["fps"], row["error"]) for video, row in rows.items()} == {
        **dict.fromkeys(["frames/01_0014", "Test001", "unpadded", "every fifth"], (20, 25, None)),
        "gaps": (20, 25, "its numbers have gaps: 3 missing, the first after picture 10 of 20"),
    }
    footage.write(tmp_path / "same.mkv", 20, first=1, codec="ffv1", pix_fmt="bgr0")
    framesift.extract(tmp_path / "same.mkv", tmp_path / "same", snippet_frames=1, encoders="thumbnail")
    ours = tables.column(tmp_path / "out/features/thumbnail", "embedding", rows["unpadded"]["video"])
    np.testing.assert_array_equal(ours, tables.column(tmp_path / "same/features/thumbnail", "embedding"))


def test_the_rate_is_a_setting_that_stays_and_an_incident_plays(tmp_path, cheap):
    def run(**settings):
        result = framesift.run(tmp_path / "in", tmp_path / "out", novelty={"threshold": 1e-30}, **cheap, **settings)
        return result.extraction.extracted, tables.rows(tmp_path / "out/videos")["in"]["seconds"]

    save(tmp_path / "in", "{}.png", range(40))
    assert [run(), run(frames_fps=10), run()] == [(1, pytest.approx(1.6)), (1, pytest.approx(4)), (0, pytest.approx(4))]
    framesift.clip(tmp_path / "out", framesift.events(tmp_path / "out")[0].id, tmp_path / "clip.mp4")
    assert [footage.number_on(picture) for picture in footage.decoded(tmp_path / "clip.mp4")] == list(range(40))

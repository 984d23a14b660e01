import shutil
import time

import pytest
from PIL import Image

import framesift
from framesift.files import locate
from framesift.watching import following
from tests.support import footage, tables
from tests.support.tables import assert_same_results, finished

QUICK = {"watch": {"settle_seconds": 0.5}}


def scored(out):
    return len(list(out.glob("scores/*/*.parquet")))


def test_a_growing_archive_ends_as_a_batch_run_does_and_other_commands_work_beside_it(archive, tmp_path, watching):
    (cctv := tmp_path / "cctv").mkdir()
    first, *later, slow = sorted(archive.footage.iterdir(), reverse=True)
    shutil.copy(first, cctv)
    with watching(cctv, out := tmp_path / "out", job=archive.job, **QUICK) as watch:
        watch.wait_for(lambda: scored(out) == 1)
        for file in later:
            shutil.copy(file, cctv)
        with (cctv / slow.name).open("wb", buffering=0) as growing:
            for start in range(0, len(data := slow.read_bytes()), step := len(data) // 30):
                growing.write(data[start : start + step])
                time.sleep(0.1)
        assert framesift.report(out)
        watch.wait_for(lambda: scored(out) == 12)
        expected = {each.id for each in framesift.events(archive.clean)}
        watch.wait_for(lambda: len(watch.told) == len(expected))
        assert {(each.id, provisional) for each, provisional, _ in watch.told} == {(id, False) for id in expected}
        assert framesift.status(out).causes == {}
        assert_same_results(archive.clean, out)
        framesift.forget(out, first.name, delete=True)
        (cctv / first.name).rename(cctv / "moved.mp4")
        footage.noisy(cctv / "new/day/last.mp4", 20, seed=99)
        watch.wait_for(lambda: scored(out) == 12)
    assert {"cctv/new/day/last.mp4", f"cctv/{first.name}", "cctv/moved.mp4"} & tables.rows(out / "videos").keys() == {
        "cctv/new/day/last.mp4"
    }


def test_a_bucket_is_followed(archive, tmp_path, s3, bucket, watching):
    with watching(f"{bucket}/cctv", tmp_path, job=archive.job) as watch:
        for count in (1, 2):
            s3.put_file(str(archive.footage / f"0{count}.mp4"), f"{bucket}/cctv/0{count}.mp4")
            watch.wait_for(lambda count=count: scored(tmp_path) == count)
    assert list(tables.rows(tmp_path / "videos")) == ["cctv/01.mp4", "cctv/02.mp4"]


def test_a_folder_of_frames_waits_for_its_last_picture(tmp_path, cheap, watching):
    (frames := tmp_path / "in/walk").mkdir(parents=True)
    with watching(frames.parent, tmp_path / "out", **cheap, **QUICK) as watch:
        for number in range(40):
            Image.fromarray(footage.numbered(number)).save(frames / f"{number:03}.png")
            time.sleep(0.05)
            assert not finished(tmp_path / "out")
        watch.wait_for(lambda: scored(tmp_path / "out"))
    assert tables.rows(tmp_path / "out/videos")["in/walk"]["frames"] == 40


def test_a_new_file_is_seen_without_walking_the_whole_archive(tmp_path, monkeypatch):
    (tmp_path / "gate/empty").mkdir(parents=True)
    follower = following.Follower("cctv", locate(tmp_path), 0, lambda path: False, lambda path: False)
    monkeypatch.setattr(follower._walks, "if_due", lambda look: None)
    monkeypatch.setattr(following, "_REST", 0)
    for path in ("gate/empty/a.mp4", "gate/day/hour/b.mp4", "gate/day/hour/c.mp4", "d.mp4"):
        time.sleep(0.02)
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
        assert [each.relative for unit in follower.settled() for each in unit] == [path]
    shutil.rmtree(tmp_path / "gate")
    assert (follower.settled(), list(follower.entries)) == ([], ["d.mp4"])


@pytest.mark.parametrize(
    ("sources", "settings", "message"),
    [
        ("nowhere", {}, "no such file or folder"),
        (".", {"sweep": {"novelty.distance": [0.1, 0.2]}}, "one score set"),
        (["a=rtsp://127.0.0.1:1/x", "a=rtsp://127.0.0.1:1/y"], {}, "one name"),
        ("rtsp://me:pass/word@127.0.0.1:1/x", {}, "write / as %2F"),
    ],
)
def test_what_cannot_be_watched_is_refused(tmp_path, cheap, sources, settings, message):
    with pytest.raises(framesift.UsageError, match=message):
        framesift.watch(sources, tmp_path, on_incident=print, **cheap, **settings)

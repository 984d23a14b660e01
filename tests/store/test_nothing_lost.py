"""Stored results go only when the user names them, or when their replacement is already stored."""

import errno
import os
import shutil
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import framesift
from framesift.files import LocalLocation, cache_folder
from framesift.store import Store
from tests.support import footage, tables
from tests.support.tables import modified, save_arrays

A, B = "cctv/cam1/a.mp4", "cctv/cam2/b.mp4"
MIB = 1 << 20


@pytest.fixture
def site(tmp_path, cheap):
    """Two videos with features, scores, and imported scores that nothing could make again."""

    def run(source="cctv", **settings):
        return framesift.run(tmp_path / source, out, **cheap | {"report.pictures": 0, "report.clips": 0} | settings)

    def results():
        return {path: time for path, time in modified(out).items() if path.parent.name != "videos"}

    out = tmp_path / "out"
    for seed, video in enumerate([A, B]):
        footage.noisy(tmp_path / video, 32, seed=seed)
    run(thumbnail={"side": 3})
    framesift.import_scores(save_arrays(tmp_path / "theirs", {"a.npy": np.ones(2), "b.npy": np.ones(2)}), out, "theirs")
    return SimpleNamespace(out=out, run=run, results=results, before=results())


def preallocated(path, seed):
    """A recorder's file of fixed size, whose first and last MiB say nothing of the footage between them."""
    video = footage.noisy(path, 32, seed=seed, format="mpegts").read_bytes()
    filler = b"\x47\x1f\xff\x10" + b"\xff" * 184  # The packet with which MPEG-TS pads.
    path.write_bytes((filler * 6000 + video + filler * 12_000)[: 188 * 13_000])
    return path


def as_format_1(out):
    store = Store.open(str(out))
    for row in store.videos.all().values():
        store.videos.put(replace(row, crc32=None))


def test_replace_touches_only_the_set_that_clashes(site, tmp_path):
    (tmp_path / A).unlink()
    features = modified(site.out / "features")
    assert site.run(novelty={"distance": 1}, replace=True).scoring.scored == 2
    assert modified(site.out / "features") == features


@pytest.mark.parametrize("mishap", ["expired", "overwritten", "not named"])
def test_features_whose_footage_is_not_at_hand_are_never_replaced(site, tmp_path, mishap):
    {"expired": (tmp_path / A).unlink, "overwritten": lambda: (tmp_path / A).write_bytes(b"x")}.get(mishap, str)()
    with pytest.raises(framesift.UsageError, match=r"would lose those of 1 video .*cam1/a\.mp4.*--name.*prune"):
        site.run("cctv/cam2" if mishap == "not named" else "cctv", thumbnail={"side": 5}, replace=True)
    assert site.results() == site.before


def test_an_import_never_replaces_extracted_features_that_it_lacks(site, tmp_path):
    arrays = save_arrays(tmp_path / "arrays", {"a.npy": np.ones((2, 4))})
    with pytest.raises(framesift.UsageError, match="would lose those of 1 video"):
        framesift.import_features(arrays, site.out, "thumbnail", replace=True)
    assert site.results() == site.before


@pytest.mark.parametrize("call", ["scandir", "stat"])
@pytest.mark.parametrize("command", ["run", "prune"])
def test_a_job_stops_when_videos_cannot_be_listed(site, monkeypatch, call, command):
    real = getattr(os, call)

    def failing(path, *arguments, **options):
        if str(path).endswith("out/videos"):
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, call, failing)
        with pytest.raises(framesift.FramesiftError, match=r"videos: .*Input/output error"):
            site.run() if command == "run" else framesift.prune(site.out, delete=True)
    assert site.results() == site.before


@pytest.mark.parametrize(("lost", "message"), [("videos", "videos/ is empty"), ("recipes", "lost their recipe")])
def test_a_job_stops_when_a_part_of_the_store_is_missing(site, tmp_path, lost, message):
    (site.out / lost).rename(tmp_path / "away")
    with pytest.raises(framesift.FramesiftError, match=message):
        site.run()
    assert site.results() == site.before


@pytest.mark.parametrize("linked", ["cctv/cam1", A])
def test_a_link_into_an_unmounted_disk_is_named_and_costs_nothing(site, tmp_path, linked):
    (disk := tmp_path / "disk").mkdir()
    (tmp_path / linked).symlink_to((tmp_path / linked).rename(disk / linked.rpartition("/")[2]))
    assert not site.run().troubles
    disk.rename(tmp_path / "unmounted")
    (trouble,) = site.run().troubles
    assert (trouble.video, trouble.new, "unreachable" in trouble.cause) == (linked, True, True)
    assert [linked] in framesift.status(site.out).causes.values()
    assert framesift.prune(site.out) == []
    (tmp_path / "unmounted").rename(disk)
    assert not site.run().troubles
    assert (site.results(), framesift.status(site.out).causes) == (site.before, {})


def test_prune_never_takes_an_error_for_expiry(site, monkeypatch):
    def failing(path, real=os.lstat, **options):
        if str(path).endswith(A):
            raise OSError(errno.EACCES, "Permission denied")
        return real(path, **options)

    monkeypatch.setattr(os, "lstat", failing)
    with pytest.raises(framesift.FramesiftError, match="Permission denied"):
        framesift.prune(site.out, delete=True)
    assert site.results() == site.before


@pytest.mark.parametrize("move", ["touch", "rename", "copy", "copy and delete", "zip"])
def test_the_same_content_keeps_its_results_wherever_it_goes(site, tmp_path, move):
    source = {"touch": "cctv", "copy": "disk/cctv", "zip": "old.zip"}.get(move, "archive")
    if move == "touch":
        os.utime(tmp_path / A, (0, 0))
    elif move == "rename":
        (tmp_path / "cctv").rename(tmp_path / source)
    elif move == "zip":
        shutil.make_archive(tmp_path / "old", "zip", tmp_path / "cctv")
    else:
        shutil.copytree(tmp_path / "cctv", tmp_path / source, copy_function=shutil.copy)
    shutil.rmtree(tmp_path / "cctv", ignore_errors=True) if move in ("copy and delete", "zip") else None
    assert site.run(source).extraction.extracted == 0
    rows = tables.rows(site.out / "videos")
    assert {video: row["uri"] for video, row in rows.items()} == {
        video: f"{tmp_path / source}/{video.removeprefix('cctv/')}" for video in (A, B)
    }
    assert (site.results(), framesift.prune(site.out)) == (site.before, [])


def test_a_failed_video_is_not_doubled_by_a_rename(site, tmp_path):
    (tmp_path / "cctv/bad.mp4").write_bytes(b"no video")
    site.run()
    (tmp_path / "cctv").rename(tmp_path / "archive")
    assert [(each.video, each.new) for each in site.run("archive").troubles] == [("cctv/bad.mp4", False)]
    assert len(tables.read(site.out / "videos")) == 3


def test_copies_that_both_exist_stay_two_and_a_freed_name_can_be_used_again(site, tmp_path):
    shutil.copy(tmp_path / B, tmp_path / "cctv/copy.mp4")
    (tmp_path / A).rename(tmp_path / "cctv/kept.mp4")
    assert site.run().extraction.extracted == 1
    footage.noisy(tmp_path / A, 20, seed=9)
    assert site.run().extraction.extracted == 1
    assert {video: row["uri"].rpartition("/")[2] for video, row in tables.rows(site.out / "videos").items()} == {
        A: "kept.mp4",
        B: "b.mp4",
        "cctv/copy.mp4": "copy.mp4",
        "cctv/cam1/a (2).mp4": "a.mp4",
    }
    assert site.before.items() < site.results().items()


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_preallocated_file_is_told_by_its_middle(site, tmp_path, has_checksum):
    def after(change):
        None if has_checksum else as_format_1(site.out)
        change()
        site.run()
        return tables.column(site.out / "features/thumbnail", "embedding", "cctv/c.ts").tolist(), framesift.status(
            site.out
        ).scores["theirs"].done

    file = preallocated(tmp_path / "cctv/c.ts", seed=1)
    site.run()
    framesift.import_scores(save_arrays(tmp_path / "more", {"c.npy": np.ones(2)}), site.out, "theirs")
    first, ends = after(str), (file.read_bytes()[:MIB], file.read_bytes()[-MIB:])
    assert after(lambda: os.utime(file, (0, 0))) == first == (first[0], 3)
    features, imported = after(lambda: preallocated(file, seed=2))
    assert (file.read_bytes()[:MIB], file.read_bytes()[-MIB:]) == ends
    assert (features != first[0], imported) == (True, 2)


def test_a_reused_name_keeps_its_results_until_the_new_footage_can_be_read(site, tmp_path):
    new = footage.noisy(tmp_path / "new.mp4", 50, seed=5).read_bytes()
    (tmp_path / A).write_bytes(new[:3000])
    assert "earlier results stay: no moov atom" in site.run().troubles[0].cause
    assert ([each.new for each in site.run().troubles], site.results()) == ([False], site.before)
    (tmp_path / A).write_bytes(new)
    assert not site.run().troubles
    assert len(tables.column(site.out / "scores/novelty", "score", A)) == 50
    assert list(tables.rows(site.out / "scores/theirs")) == [B]


def test_a_kill_at_any_step_of_a_swap_leaves_the_old_results_or_the_new(site, tmp_path, monkeypatch):
    """The footage expires before the next job, so nothing can be made again."""
    footage.noisy(tmp_path / A, 50, seed=5)
    shutil.copytree(site.out, tmp_path / "start")
    seen, check = [], LocalLocation._check_guard
    for last in range(0, 1000, 3):
        shutil.rmtree(site.out)
        shutil.copytree(tmp_path / "start", site.out)
        steps = iter(range(last))

        def dying(self, steps=steps):
            if self.guard and "/lease" not in self.uri and next(steps, None) is None:
                raise framesift.FramesiftError("killed")
            check(self)

        with monkeypatch.context() as patch, pytest.raises(framesift.FramesiftError, match="killed"):  # noqa: PT012
            patch.setattr(LocalLocation, "_check_guard", dying)
            site.run()
        framesift.score(site.out, scorer="novelty")
        frames = tables.rows(site.out / "videos")[A]["frames"]
        assert len(tables.column(site.out / "scores/novelty", "score", A)) == frames
        assert (A in tables.rows(site.out / "scores/theirs")) == (frames == 32)
        seen.append(frames)
        if not (site.out / ".framesift/staged").exists() and seen.count(50) > 5:
            break
    assert seen == sorted(seen)
    assert set(seen) == {32, 50}


def test_leftovers_without_a_row_never_pass_for_other_footage(site, tmp_path):
    Store.open(str(site.out)).videos.remove([A])
    footage.noisy(tmp_path / A, 50, seed=5)
    site.run(thumbnail={"name": "other"}, name="other")
    assert list(tables.rows(site.out / "features/thumbnail")) == [B]


def test_scores_from_replaced_features_are_known_to_be_stale(site, tmp_path):
    def imported(value):
        arrays = save_arrays(tmp_path / "arrays", {"a.npy": np.array([[0.0], [value]])})
        framesift.import_features(arrays, site.out, "mine", replace=True)

    (truth := tmp_path / "truth.txt").write_text("a.mp4 16 32")
    imported(1)
    framesift.score(site.out, scorer="novelty", features="mine", name="old")
    assert not framesift.status(site.out).scores["old"].stale
    imported(2)
    assert vars(framesift.status(site.out).scores["old"]) == {"done": 0, "pending": 1, "stale": True}
    assert list(framesift.evaluate(site.out, truth).metrics) == ["novelty", "theirs"]
    for command in (
        lambda: framesift.evaluate(site.out, truth, name="old"),
        lambda: framesift.report(site.out, name="old"),
    ):
        with pytest.raises(framesift.UsageError, match="'old' are stale"):
            command()


def test_pruning_leaves_no_trace(tmp_path, tiny_clip):
    out = tmp_path / "out"
    footage.noisy(tmp_path / "in/stays.mp4", 32)
    with zipfile.ZipFile(tmp_path / "in/old.zip", "w") as archive:
        archive.write(footage.noisy(tmp_path / "a.mp4", 32, seed=1), "secret.mp4")
    (truth := tmp_path / "truth.txt").write_text("secret.mp4 0 16\nstays.mp4 Normal")
    framesift.run(tmp_path / "in", out, annotations=truth, trace={"threshold": 1e-30}, **tiny_clip)
    framesift.import_scores(save_arrays(tmp_path / "theirs", {"secret.npy": np.ones(2)}), out, "theirs")
    framesift.search(out, "a fall")

    def traces():
        files = [path for folder in (out, cache_folder("")) for path in folder.rglob("*") if path.is_file()]
        tabled = [
            path
            for path in files
            if path.read_bytes()[:4] == b"PAR1" and "secret.mp4" in str(pq.read_table(path).to_pylist())
        ]
        return tabled + [path for path in files if b"secret.mp4" in path.read_bytes()]

    assert {"list.js", "videos.json", "scores-theirs.json"} <= {path.name for path in traces()}
    (tmp_path / "in/old.zip").unlink()
    assert framesift.prune(out, delete=True) == ["in/old.zip/secret.mp4"]
    assert traces() == []
    assert not list(out.glob(".framesift/curves/*"))  # They hold its scores and reasons, though not its name.
    assert {hit.video for hit in framesift.search(out, "a fall")} == {"in/stays.mp4"}


@pytest.mark.parametrize("link", ["to out", "to the report", "to a clip", "out itself"])
def test_the_reports_clips_never_become_footage(tmp_path, cheap, link):
    footage.noisy(tmp_path / "in/a.mp4", 32)
    (out := tmp_path / ("in/out" if link == "out itself" else "real")).mkdir()
    (tmp_path / "out").symlink_to(out)
    framesift.run(tmp_path / "in", tmp_path / "out", novelty={"threshold": 0.01}, **cheap)
    (clip,) = out.glob("report/media/*.mp4")
    (tmp_path / "in/link.mp4").symlink_to({"to the report": clip.parent, "to a clip": clip}.get(link, out))
    assert framesift.run(tmp_path / "in", tmp_path / "out", **cheap).extraction.videos == 1

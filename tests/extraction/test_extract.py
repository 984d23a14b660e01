import json
import shutil
import subprocess
import sys
import threading
import zipfile
import zlib
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

import framesift
from framesift.extraction.supervisor import Supervisor
from framesift.extraction.threads import Budget
from tests.support import footage, processes, tables
from tests.support.tables import assert_same_features, modified


def test_a_rerun_does_only_what_is_new_or_changed(tmp_path, cheap):
    cctv, out = tmp_path / "cctv", tmp_path / "out"
    for seed, name in enumerate(["cam1/0001.mp4", "cam2/0001.mp4", "cam2/expires.mp4", "cam2/breaks.mp4"]):
        footage.noisy(cctv / name, 20, seed=seed)
    growing = footage.noisy(tmp_path / "growing.mp4", 40).read_bytes()
    (cctv / "cam1/growing.mp4").write_bytes(growing[:3000])
    first = framesift.extract(cctv, out, **cheap)
    assert (first.extracted, [(each.video, each.new) for each in first.troubles]) == (
        4,
        [("cctv/cam1/growing.mp4", True)],
    )
    assert "no moov atom" in tables.rows(out / "videos")["cctv/cam1/growing.mp4"]["error"]
    again = framesift.extract(cctv / "cam1", out, **cheap)  # a child folder, and the same ids
    assert (again.extracted, [(each.video, each.new) for each in again.troubles]) == (
        0,
        [("cctv/cam1/growing.mp4", False)],
    )

    before = modified(out / "features")
    (cctv / "cam1/growing.mp4").write_bytes(growing)
    (cctv / "cam2/expires.mp4").unlink()
    (cctv / "cam2/breaks.mp4").write_bytes(b"no longer a video")
    footage.noisy(cctv / "cam2/0001.mp4", 33)
    footage.noisy(cctv / "cam2/new.mp4", 5)
    assert framesift.extract(cctv, out, **cheap).extracted == 3
    ends = {"cam2/breaks": 20, "cam1/0001": 20, "cam1/growing": 40, "cam2/0001": 33, "cam2/expires": 20, "cam2/new": 5}
    assert {video: row["end_frame"] for video, row in tables.rows(out / "features/thumbnail").items()} == {
        f"cctv/{name}.mp4": end for name, end in ends.items()
    }
    assert len(before.items() & modified(out / "features").items()) == 3
    status = framesift.status(out)
    assert (status.ok, status.failed, status.pending, list(status.causes.values())) == (
        6,
        0,
        0,
        [["cctv/cam2/breaks.mp4"]],
    )

    assert framesift.prune(out) == ["cctv/cam2/expires.mp4"]
    assert "cctv/cam2/expires.mp4" in tables.rows(out / "features/thumbnail")
    framesift.prune(out, delete=True)
    assert "cctv/cam2/expires.mp4" not in tables.rows(out / "features/thumbnail") | tables.rows(out / "videos")


def test_a_file_keeps_its_id_and_two_files_never_share_one(demo, demo_copy, tmp_path):
    before = modified(demo_copy / "features")
    assert framesift.extract(demo.footage / "car_fire.mp4", demo_copy).extracted == 0
    footage.noisy(tmp_path / "footage/car_fire.mp4", 5)
    with pytest.raises(framesift.UsageError, match=r"would both be the video 'footage/car_fire\.mp4'.*north="):
        framesift.extract(tmp_path / "footage", demo_copy)
    assert modified(demo_copy / "features") == before


def test_another_recipe_is_never_mixed_in_and_replaces_only_when_asked(demo, tmp_path, tiny_clip):
    framesift.run(demo.footage, demo_copy := tmp_path / "out", encoders="clip", **tiny_clip)
    before = modified(demo_copy)
    with pytest.raises(framesift.UsageError, match=r"snippet_frames: 16 there, 200 here.*--replace"):
        framesift.run(demo.footage, demo_copy, snippet_frames=200)
    (tmp_path / "wrong.bin").write_bytes(b"not weights")
    with pytest.raises(framesift.UsageError, match="cannot be loaded"):
        framesift.run(demo.footage, demo_copy, replace=True, clip={"weights": tmp_path / "wrong.bin"})
    assert modified(demo_copy) == before
    framesift.extract(demo.footage, demo_copy, snippet_frames=200, replace=True, **tiny_clip)
    assert tables.column(demo_copy / "features/clip", "end_frame").tolist() == [200, 240, 120]
    assert framesift.extract(demo.footage, demo_copy).extracted == 0  # the stored recipe stands
    with pytest.raises(framesift.UsageError, match="the scores 'trace' were made by another recipe"):
        framesift.score(demo_copy)


def test_features_depend_on_neither_batches_neighbours_spans_nor_other_encoders(
    tmp_path, tiny_clip, seeded_i3d, seeded_timesformer, capsys
):
    ticks = np.cumsum(np.random.default_rng(0).integers(1, 4, 170)).tolist()
    footage.noisy(tmp_path / "in/open_gop.mp4", 170, options=footage.OPEN_GOP)
    footage.noisy(tmp_path / "in/variable.mp4", 170, seed=1, ticks=ticks)
    footage.noisy(tmp_path / "in/stream.ts", 50, seed=2, format="mpegts")
    settings = tiny_clip | {"i3d.weights": seeded_i3d, "timesformer.weights": seeded_timesformer}
    together = framesift.extract(tmp_path / "in", tmp_path / "a", encoders=["clip", "i3d", "timesformer"], **settings)
    assert sum(together.tasks_by_node.values()) == 3  # each video was decoded once

    settings |= {"span_seconds": 3, "clip.batch_size": 3, "i3d.batch_size": 3, "timesformer.batch_size": 5}
    split = framesift.extract(tmp_path / "in", tmp_path / "b", encoders=["clip", "timesformer"], **settings)
    before = modified(tmp_path / "b/features")
    added = framesift.extract(tmp_path / "in", tmp_path / "b", encoders=["clip", "i3d"], **settings)
    assert min(sum(each.tasks_by_node.values()) for each in (split, added)) >= 6
    assert "read in order" not in capsys.readouterr().err  # That fallback would hide spans that do not join.
    assert before.items() < modified(tmp_path / "b/features").items()
    for name in ("clip", "i3d", "timesformer"):
        assert_same_features(tmp_path / "a/features" / name, tmp_path / "b/features" / name)
    assert tables.rows(tmp_path / "a/videos") == tables.rows(tmp_path / "b/videos")
    assert not list((tmp_path / "b/.framesift").glob("spans/*"))


def test_damage_is_partial_and_costs_no_other_video(tmp_path, cheap):
    whole = footage.noisy(tmp_path / "whole.mkv", 100, format="matroska").read_bytes()
    with zipfile.ZipFile(tmp_path / "a #1.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cut [1]*.MKV", whole[: len(whole) // 2])
        archive.writestr("empty.mp4", b"")
        archive.writestr("é?::%20=.mkv", whole)
    framesift.extract(tmp_path / "a #1.zip", tmp_path / "out", **cheap)
    cut, empty, sound = tables.rows(tmp_path / "out/videos").values()
    assert [row["status"] for row in (cut, empty, sound)] == ["partial", "failed", "ok"]
    assert (sound["video"], sound["frames"], sound["fps"], sound["width"]) == ("a #1.zip/é?::%20=.mkv", 100, 25, 160)
    assert 30 < cut["frames"] == tables.column(tmp_path / "out/features/thumbnail", "end_frame", cut["video"]).max()


def test_decord_is_part_of_the_recipe(tmp_path, cheap):
    pytest.importorskip("decord")
    footage.noisy(tmp_path / "in/a.mp4", 20)
    footage.noisy(tmp_path / "in/b.ts", 20, format="mpegts")
    result = framesift.extract(tmp_path / "in", tmp_path / "out", decoder="decord", **cheap)
    assert [(each.video, "MPEG-TS" in each.cause) for each in result.troubles] == [("in/b.ts", True)]
    assert json.loads((tmp_path / "out/recipes/features/thumbnail.json").read_text())["recipe"]["decoder"] == "decord"
    assert tables.column(tmp_path / "out/features/thumbnail", "end_frame").tolist() == [16, 20]


def test_a_run_with_nothing_to_do_loads_neither_ray_nor_a_model(demo, demo_copy):
    before = modified(demo_copy)
    program = "import sys, framesift; framesift.run(*sys.argv[1:]); print({'ray', 'torch', 'faiss'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", program, demo.footage, demo_copy], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
    assert (
        "1 video failed or partial in earlier runs"
        in processes.framesift("run", demo.footage, "--out", demo_copy).stdout
    )
    assert modified(demo_copy) == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nowhere", "--out", "out"], 2, "nowhere: no such file or folder"),
        (["in", "--out", "/proc/out"], 1, "cannot write /proc/out"),
        (["in", "--out", "out", "--set", "clip.crop=5"], 2, "unknown setting clip.crop"),
        (["in", "--out", "out", "--set", "clip.weights=gone.bin"], 1, "Get them from https://huggingface.co/timm"),
        (["in", "--out", "out", "--annotations", "gone.txt"], 2, "gone.txt: no such file"),
        (["in", "--out", "out", "--scorer", "trm", "--set", "i3d.weights=in/a.mp4"], 2, "needs --model"),
        (["in", "--out", "out", "--set", "resources.gpus=99"], 1, "needs 99 GPUs"),
        (["in", "--out", "out", "--address", "127.0.0.1:1"], 1, "cannot join a Ray cluster"),
    ],
)
def test_what_cannot_work_stops_with_one_message(tmp_path, arguments, status, message):
    footage.noisy(tmp_path / "in/a.mp4", 5)
    (line,) = processes.framesift("run", *arguments, expect=status, cwd=tmp_path).stderr.splitlines()
    assert message in line
    assert not list(tmp_path.rglob("*.parquet"))


def test_bad_credentials_stop_the_job_and_are_not_shown(tmp_path, bucket):
    footage.noisy(tmp_path / "a.mp4", 5)
    done = processes.framesift("run", tmp_path, "--out", bucket, expect=1, env={"AWS_SECRET_ACCESS_KEY": "mistyped"})
    assert "check the AWS credentials" in done.stderr
    assert "mistyped" not in done.stderr


def test_a_gpu_is_found_and_its_store_resumes_on_a_cpu(gpu, tmp_path, cheap):
    footage.noisy(tmp_path / "in/a.mp4", 40)
    framesift.extract(tmp_path / "in", tmp_path / "out", **cheap)
    shutil.copy(tmp_path / "in/a.mp4", tmp_path / "in/b.mp4")
    framesift.extract(tmp_path / "in", tmp_path / "out", resources={"gpus": 0}, **cheap)
    on_gpu, on_cpu = np.split(tables.column(tmp_path / "out/features/thumbnail", "embedding"), 2)
    assert tables.cosines(on_gpu, on_cpu).min() > 0.999
    devices = json.loads((tmp_path / "out/recipes/features/thumbnail.json").read_text())["devices"]
    assert sorted(device.rpartition(" ")[2] for device in devices) in (["bfloat16", "float16"], ["float16", "float32"])


def test_a_long_video_in_a_zip_is_checked_against_its_checksum(tmp_path, cheap):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("sound.mp4", "spoilt.mp4"):
            archive.write(video := footage.noisy(tmp_path / "a.mp4", 400), name)
    packed = bytearray((tmp_path / "a.zip").read_bytes())
    packed[packed.rindex(b"x264 - core")] ^= 1  # No decoder minds this.
    (tmp_path / "a.zip").write_bytes(packed)
    result = framesift.extract(tmp_path / "a.zip", tmp_path / "out", span_seconds=4, **cheap)
    assert sum(result.tasks_by_node.values()) == 8
    assert [(each.video, "checksum" in each.cause) for each in result.troubles] == [("a.zip/spoilt.mp4", True)]
    assert tables.rows(tmp_path / "out/videos")["a.zip/sound.mp4"]["crc32"] == zlib.crc32(video.read_bytes())


def test_spans_that_disagree_are_read_again_in_order(tmp_path, cheap, monkeypatch, capsys):
    video, decode = footage.noisy(tmp_path / "a.mp4", 400), Supervisor.decode

    def off_by_one(self, order, deliver):
        if entry := order.span.entry:
            order = replace(
                order, span=replace(order.span, entry=replace(entry, packets_before=entry.packets_before + 1))
            )
        return decode(self, order, deliver)

    framesift.extract(video, tmp_path / "whole", **cheap)
    monkeypatch.setattr(Supervisor, "decode", off_by_one)
    framesift.extract(video, tmp_path / "split", span_seconds=4, **cheap)
    assert "read in order" in capsys.readouterr().err
    assert_same_features(tmp_path / "whole/features", tmp_path / "split/features")


def test_an_inline_job_leaves_no_thread_or_process_behind(tmp_path, cheap):
    before = set(threading.enumerate()), psutil.Process().children(), torch.get_num_threads()
    framesift.run(footage.noisy(tmp_path / "a.mp4", 20), tmp_path / "out", **cheap)
    assert set(threading.enumerate()) <= before[0]
    assert (psutil.Process().children(), torch.get_num_threads()) == before[1:]


def test_waiting_frames_are_bounded_in_bytes(tmp_path, cheap, monkeypatch):
    def take(self, count, real=Budget.take):
        real(self, count)
        taken.append(self._taken)

    taken, frame_bytes = [], 1280 * 720 * 3
    monkeypatch.setattr("framesift.extraction.worker._PIXEL_BYTES", frame_bytes)
    monkeypatch.setattr(Budget, "take", take)
    footage.noisy(tmp_path / "a.mp4", 24, (1280, 720))
    framesift.extract(tmp_path / "a.mp4", tmp_path / "out", encoders="paced", snippet_frames=2)
    assert taken == [frame_bytes] * 12


def test_after_one_new_video_a_bucket_is_asked_for_no_more_as_it_fills(tmp_path, tiny_clip, bucket, relay):
    def requests_after_one_more(videos):
        for seed in range(len(list(tmp_path.glob("in/*"))), videos + 1):
            if seed == videos:
                commands()
            footage.noisy(tmp_path / f"in/{seed}.mp4", 2, seed=seed)
        return commands()

    def commands():
        before = relay.requests
        framesift.run(tmp_path / "in", bucket, report={"pictures": 0, "clips": 0}, **tiny_clip)
        framesift.status(bucket), framesift.events(bucket), framesift.search(bucket, "a fall", limit=1)
        return relay.requests - before

    few = requests_after_one_more(2)
    assert requests_after_one_more(22) < few + 10

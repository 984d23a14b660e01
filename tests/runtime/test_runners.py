"""Steps do not know where they run. These tests share one Ray, which stands for a program's own."""

import os
import signal
import threading

import numpy as np
import psutil
import pytest
import ray
import torch

import framesift
from framesift.extraction import joining
from framesift.runtime import devices
from framesift.runtime.cluster import Cluster, Shape
from framesift.runtime.ray_guards import embedded_ray
from framesift.runtime.resources import Demand, Resources
from framesift.runtime.runner import Runner
from framesift.scorers import trainer
from tests.support import processes
from tests.support.processes import alive, descendants, run_disturbed, some_moment_after, wait_for
from tests.support.tables import assert_same_results, column, finished, save_arrays, store_with_scores

pytestmark = pytest.mark.usefixtures("own_ray")


@pytest.fixture(scope="module")
def own_ray(relay, plugins):
    with embedded_ray():
        yield
        assert ray.is_initialized()


def on_ray(make_worker, **resources):
    with Runner("auto", None, Resources(**resources)) as runner, runner.pool(Demand(0, True, [])) as pool:
        return [outcome for _, outcome in pool.map(make_worker, [[1, 2]])]


def test_ray_equals_the_inline_runner_though_an_actor_is_killed(archive, tmp_path):
    def kill():
        some_moment_after(lambda: finished(tmp_path) >= 1, seed=1)
        (actor,) = alive(descendants(psutil.Process(), "MapWorker"))
        family = [actor, *actor.children()]
        actor.send_signal(signal.SIGKILL)
        wait_for(lambda: not alive(family), 30)

    result = run_disturbed(kill, archive.footage, tmp_path, job=archive.job)
    assert (result.troubles, list(result.extraction.tasks_by_node)) == ([], [ray.nodes()[0]["NodeID"]])
    assert_same_results(archive.clean, tmp_path)


def test_spans_and_their_joining_follow_on_the_worker_that_is_there(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(joining, "join", None)  # The driver has no part in it.
    earlier, decoders, done = set(descendants(psutil.Process(), "decoder_process")), set(), threading.Event()

    def look():
        while not done.wait(0.1):
            decoders.update(each.pid for each in set(descendants(psutil.Process(), "decoder_process")) - earlier)

    threading.Thread(target=look, daemon=True).start()
    result = framesift.extract(archive.footage / "00.mp4", tmp_path, job=archive.job, span_seconds=4)
    done.set()
    assert (result.extracted, sum(result.tasks_by_node.values()), len(decoders)) == (1, 4, 1)
    whole = column(archive.clean / "features/paced", "embedding", "cctv/00.mp4")
    np.testing.assert_allclose(column(tmp_path / "features/paced", "embedding"), whole, atol=1e-5)


def test_a_video_that_crashes_its_decoder_fails_alone_on_ray_too(archive, tmp_path):
    processes.crash_one_video(archive, tmp_path, runner="ray")


def test_a_job_leaves_the_environment_alone_while_ray_runs(monkeypatch):
    """Ray's native threads read it with no lock, so a change can end the program with a segfault."""
    changed = []
    with monkeypatch.context() as patch:
        for change in ("putenv", "unsetenv"):
            patch.setattr(os, change, lambda name, *value: changed.append(name))
        assert on_ray(lambda slot: sum) == [3]
    assert changed == []


def test_a_worker_that_lacks_a_plugins_package_says_so(tmp_path, monkeypatch):
    (tmp_path / "driver_only.py").write_text("def worker(slot):\n    return sum")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(framesift.FramesiftError, match=r"the worker on .* lacks the package 'driver_only'"):
        on_ray(__import__("driver_only").worker)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
@pytest.mark.filterwarnings("ignore:`ray_remote_args` is deprecated")
def test_a_node_whose_gpu_torch_cannot_use_works_on_its_cpus_and_says_why(monkeypatch, capfd):
    shape = Shape(cpus=1, gpus=1, now=1, most=None)
    monkeypatch.setattr(Cluster, "shape", lambda self, heavy: shape)
    monkeypatch.setattr(ray.data.Dataset, "map_batches", without_gpus(ray.data.Dataset.map_batches))
    devices.note_once.cache_clear()
    assert on_ray(lambda slot: lambda tasks: slot.device) == ["cpu"]
    assert "Running on CPUs: torch" in capfd.readouterr().err


def without_gpus(map_batches):
    return lambda *arguments, **options: map_batches(*arguments, **options | {"num_gpus": 0})


def test_ray_gives_the_same_metrics(tmp_path):
    random = np.random.default_rng(0)
    store_with_scores(tmp_path / "out", {f"v{number}": random.random(200) for number in range(12)})
    (truth := tmp_path / "truth.txt").write_text("\n".join(f"v{number} {number} 100" for number in range(12)))
    alone = framesift.evaluate(tmp_path / "out", truth, runner="inline").metrics
    (tmp_path / "out/metrics/model.json").unlink()
    assert framesift.evaluate(tmp_path / "out", truth, runner="ray").metrics == alone


def test_a_sweep_trains_on_the_workers(tmp_path, monkeypatch):
    arrays = {f"v{number}.npy": np.random.default_rng(number).random((8, 4)) for number in range(6)}
    framesift.import_features(save_arrays(tmp_path / "in", arrays), tmp_path / "out", "mine")
    (labels := tmp_path / "labels.csv").write_text("\n".join(f"v{number},{number % 2}" for number in range(6)))
    monkeypatch.setattr(trainer, "_train", None)  # The driver has no part in it.
    settings = {"train_split": labels, "trm": {"epochs": 1}, "sweep": {"trm.seed": [0, 1]}}
    result = framesift.train_trm(tmp_path / "out", model=tmp_path / "models", **settings)
    assert result.models == [str(tmp_path / f"models/trm_seed-{seed}") for seed in (0, 1)]
    assert len({file.read_bytes() for file in tmp_path.glob("models/*/model.safetensors")}) == 2

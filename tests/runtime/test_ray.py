"""Embedded Ray keeps to loopback, and a real cluster shares nothing but the bucket."""

import ipaddress
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from huggingface_hub import constants

import framesift
from tests.support import footage, processes
from tests.support.processes import descendants, wait_for
from tests.support.tables import assert_same_results

# `ray start` refuses a second node while Ray is held to loopback, so that one check is shown another answer.
RAY_START = """
import sys, types
from ray.scripts import scripts
scripts.ray_constants = types.SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
ports = [f"--{name}-port=0" for name in ("min-worker", "max-worker", "dashboard-agent-listen")]
small = ["--num-gpus=0", "--object-store-memory=100000000"]
scripts.start(["--block", "--node-ip-address=127.0.0.1", *small, *ports, *sys.argv[1:]])
"""
ABANDON = """
import contextlib, threading, time, ray
from framesift.runtime.resources import Demand, Resources
from framesift.runtime.runner import Runner
with Runner("ray", None, Resources()) as runner, runner.pool(Demand(0, True, [])) as pool:
    job = pool.map(lambda slot: lambda tasks: time.sleep(*tasks), [[0], [0], [600], [600]])
    ray._private.utils.push_error_to_driver(ray._private.worker.global_worker, "notice", "This belongs in the log.")
    next(job)
print([thread.name for thread in threading.enumerate() if "Executor-dataset" in thread.name])
del job
with contextlib.suppress(ray.exceptions.RaySystemError):
    ray.put(0)
print(ray.is_initialized())
"""


def test_embedded_ray_listens_on_loopback_and_contacts_nothing_else(tmp_path, offline, program, demo):
    """In a network of its own, where nothing could leave. `demo` has downloaded the weights."""
    footage.noisy(tmp_path / "a.mp4", 20)
    trace = [
        program("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg,sendmmsg",
        "-s",
        "0",
        "-o",
        "calls",
    ]
    before = [*offline, *trace]
    environment = {"HOME": str(tmp_path), "HF_HOME": constants.HF_HOME}  # no file in a home may be what guards it
    processes.framesift(
        "run", "a.mp4", "--out", "out", "--set=runner=ray", before=before, cwd=tmp_path, env=environment
    )
    calls = re.findall(
        r'(\w+)\(.*?port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text()
    )
    assert {"bind", "connect"} <= {call for call, _, _ in calls}
    assert [call for call in calls if not ipaddress.ip_address(call[2].removeprefix("::ffff:")).is_loopback] == []


def test_an_abandoned_job_ends_before_ray_and_no_other_ray_starts(offline):
    done = subprocess.run([*offline, sys.executable, "-c", ABANDON], capture_output=True, text=True, timeout=200)
    assert (done.stdout, done.stderr) == ("[]\nFalse\n", "")


@pytest.fixture
def cluster(tmp_path, unshare, plugins, monkeypatch):
    """A head with no cores to give. Workers have their own temporary folders, and cannot see `tmp_path`."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # or the head asks cloud metadata addresses
        for name, value in {
            "HOME": home,
            "HF_HOME": constants.HF_HOME,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,
            "RAY_USAGE_STATS_ENABLED": 0,
            "RAY_TMPDIR": home,
            "RAY_health_check_period_ms": 1000,  # a lost node is noticed in 5 s, not 15
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        }.items():
            monkeypatch.setenv(name, str(value))

        def start(*options, before=()):
            log = stack.enter_context(tempfile.NamedTemporaryFile("w"))
            node = psutil.Popen([*before, sys.executable, "-uc", RAY_START, *options], stdout=log, stderr=log)
            stack.callback(processes.end_tree, node)
            wait_for(lambda: "Ray runtime started" in Path(log.name).read_text() or node.poll() is not None)
            assert node.poll() is None, Path(log.name).read_text()
            return node

        def add_worker(variables=""):
            own = tempfile.mkdtemp(dir=home)
            script = f'mount -t tmpfs none {shlex.quote(str(tmp_path))} && FRAMESIFT_CACHE={own} {variables} exec "$@"'
            before = [*unshare, "--mount", "sh", "-c", script, "sh"]
            return start(f"--address={address}", "--num-cpus=1", before=before)

        address = f"127.0.0.1:{(port := processes.free_port())}"
        start("--head", f"--port={port}", "--num-cpus=0", "--include-dashboard=false")
        yield SimpleNamespace(address=address, add_worker=add_worker)


def test_a_job_follows_a_cluster_that_grows_and_loses_a_node_and_the_bucket(
    archive, cluster, s3, bucket, relay, tmp_path
):
    def finished():
        return len(s3.find(f"{bucket}/out/videos"))

    first, options = cluster.add_worker(), ["--address", cluster.address, "--job", archive.job]
    local = footage.noisy(tmp_path / "local.mp4", 5)
    refused = processes.framesift("run", local, "--out", f"{bucket}/refused", *options, expect=2)
    assert f"cannot see {local}" in refused.stderr

    s3.put(str(archive.footage), f"{bucket}/cctv", recursive=True)
    with processes.started("run", f"{bucket}/cctv", "--out", f"{bucket}/out", *options) as job:
        wait_for(lambda: finished() >= 1)
        (worker,) = descendants(first, "MapWorker")
        worker.suspend()  # the rest of the work must wait for another node
        done_by_first = finished()
        cluster.add_worker()
        wait_for(lambda: finished() > done_by_first + 1, 90)
        processes.end_tree(first)
        relay.down = True
        time.sleep(4)
        relay.down = False
        assert job.wait(300) == 0, job.stdout.read()
    assert_same_results(archive.clean, f"{bucket}/out")
    assert framesift.status(f"{bucket}/out").ok == 12

"""Getting a Ray to run on, embedded or joined, and finding out what it has."""

import logging
import math
import os
import socket
import sys
import time
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass
from typing import Any, Self
from unittest import mock

from framesift.console import counted, note
from framesift.errors import FramesiftError, UsageError
from framesift.job import Resources
from framesift.storage import cache_folder, locate

_CPUS_PER_CPU_WORKER = 8  # one model gains little from more threads
_OBJECT_STORE_BYTES = 256 << 20  # only status rows pass through it, and /dev/shm may be small


@dataclass(frozen=True)
class Shape:
    """What one worker gets, and how many workers there may be."""

    cpus: int
    gpus: int
    now: int
    most: int | None  # None follows the cluster

    @property
    def decoders(self) -> int:
        """A GPU leaves all cores but one to decoding. On a CPU, the model takes nearly all the time."""
        return max(1, self.cpus - 1 if self.gpus else self.cpus // 4)


class Cluster:
    """Ray is imported and started at first use, so that a job with nothing to do never pays for it."""

    def __init__(self, address: str | None, resources: Resources) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS") or "local"
        self._resources = resources
        self._cleanup = ExitStack()
        self._ray: Any = None
        self.log = cache_folder("logs") / f"ray-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    @property
    def ray(self) -> Any:
        if self._ray is None:
            import ray
            import ray.data

            self._cleanup.enter_context(_logging_to(self.log))
            if not ray.is_initialized():  # a program's own Ray is used as it is, and left running
                self._cleanup.enter_context(embedded_ray() if self._address == "local" else _joined_ray(self._address))
            self._ray = ray
        return self._ray

    def batches(self, dataset: Any) -> Any:
        """Run a dataset, and stop it before Ray. After an error or Ctrl-C, Ray Data leaves that to destructors."""
        executor = dataset._create_executor()
        dataset._create_executor = lambda: executor
        reference = weakref.ref(executor)  # a finished job must let go of its workers
        self._cleanup.callback(lambda: (left := reference()) and left.shutdown(force=False))
        batches = iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
        self._cleanup.callback(batches.close)
        return batches

    def shape(self, cpus: int | None = None, use_gpus: bool = True) -> Shape:
        """One worker for each GPU with its share of the CPUs, or else CPU workers of `cpus` each."""
        wanted = self._resources.gpus if use_gpus else 0
        self._wait_for("GPU" if wanted else "CPU", wanted or 1)
        nodes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in self._node_resources()]
        chosen = self._resources.cpus_per_worker
        if wanted != 0 and (with_gpus := [(cores, gpus) for cores, gpus in nodes if gpus]):
            each = chosen or min(cores // gpus for cores, gpus in with_gpus)
            count = sum(min(gpus, cores // each if each else gpus) for cores, gpus in with_gpus)
            shape = Shape(each, 1, min(count, wanted or count), wanted)
        else:
            each = cpus or chosen or min(n // math.ceil(n / _CPUS_PER_CPU_WORKER) for n, _ in nodes if n)
            shape = Shape(each, 0, sum(cores // each for cores, _ in nodes), None)
        if not shape.now:
            raise UsageError(f"no node has the {shape.cpus} CPUs that resources.cpus_per_worker asks for")
        return shape

    def check_visible(self, files: Sequence[str]) -> None:
        """Refuse local files that this machine sees and some node does not."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        files = [file for file in files if not unseen([file])]
        here = self.ray.get_runtime_context().get_node_id()
        others = [node for node in self.ray.nodes() if node["Alive"] and node["NodeID"] != here]
        check = self.ray.remote(num_cpus=0)(unseen)
        answers = [
            check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)).remote(files)
            for node in others
            if node["Resources"].get("CPU") or node["Resources"].get("GPU")
        ]
        try:
            complaints = list(filter(None, self.ray.get(answers)))
        except self.ray.exceptions.RayError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise FramesiftError(f"a worker cannot run framesift ({cause}); install it on every node") from error
        if complaints:
            raise UsageError(complaints[0])

    def _node_resources(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self.ray.nodes() if node["Alive"]]

    def _wait_for(self, resource: str, count: int) -> None:
        def present() -> int:
            return int(sum(node.get(resource, 0) for node in self._node_resources()))

        if present() >= count:
            return
        if self._address != "local":
            from ray.autoscaler.sdk import request_resources

            note(
                f"Waiting up to {self._resources.wait_seconds:.0f} s for the cluster to have {counted(count, resource)}"
            )
            request_resources(bundles=[{resource: 1}] * count)
            self._cleanup.callback(request_resources, bundles=[])
            deadline = time.monotonic() + self._resources.wait_seconds
            while present() < count and time.monotonic() < deadline:
                time.sleep(1)
        if present() < count:
            where = "this machine" if self._address == "local" else "the cluster"
            way_out = "lower or unset resources.gpus" if resource == "GPU" else "add a worker node"
            raise FramesiftError(f"the job needs {counted(count, resource)} and {where} has {present()}; {way_out}")


def unseen(files: Sequence[str]) -> str | None:
    for file in files:
        if not locate(file).remote and not os.path.exists(file):
            return f"the worker on {socket.gethostname()} cannot see {file}; use s3:// or a folder that all nodes mount"
    return None


@contextmanager
def embedded_ray() -> Iterator[None]:
    """A Ray that listens on loopback only and contacts nothing else."""
    with _variable("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"):
        from ray._private import node, ray_constants

        skip = mock.Mock()
        # Without the variable, and the constant read from it at import, 127.0.0.1 is rewritten to the LAN address.
        # The API server asks cloud metadata addresses who it is, even with usage statistics off.
        # The monitors cost memory and start-up time, with no nodes to scale and no logs to forward.
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.multiple(node.Node, start_api_server=skip, start_monitor=skip, start_log_monitor=skip),
            _session(
                "local", _node_ip_address="127.0.0.1", include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES
            ),
        ):
            yield


@contextmanager
def _joined_ray(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            if address != "auto":  # Ray itself would keep trying for minutes
                host, _, port = address.rpartition("//")[2].rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            stack.enter_context(_session(address))
        except (OSError, ValueError, RuntimeError) as error:
            raise FramesiftError(f"cannot join a Ray cluster at {address} (HOST:PORT or auto): {error}") from error
        yield


@contextmanager
def _session(address: str, **options: Any) -> Iterator[None]:
    import ray
    from ray._private import auto_init_hook, ray_constants

    # Never undone: any stray call after the shutdown would start another Ray, with none of the guards.
    auto_init_hook.enable_auto_connect = False
    # Under `uv run`, Ray would copy the working folder and build a second venv.
    with (
        _variable("RAY_USAGE_STATS_ENABLED", "0"),
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        try:
            ray.init(address, log_to_driver=False, configure_logging=False, **options)
            yield
        finally:
            ray.shutdown()


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable, and undo it and Ray's own afterwards.

    Use it only around Ray's whole life: its native threads read the environment with no lock, and segfault if it
    shrinks or grows under them. mock.patch.dict is worse, since it empties the environment for every thread.
    """
    before = os.environ.copy()
    os.environ[name] = value
    try:
        yield
    finally:
        for added in os.environ.keys() - before.keys():
            del os.environ[added]
        os.environ.update(before)


@contextmanager
def _logging_to(path: os.PathLike[str]) -> Iterator[None]:
    """Ray's C++ writes to descriptor 2 directly, so that goes to the log, and Python's stderr to a copy of it."""
    handler = logging.FileHandler(path)
    handler.setLevel(logging.INFO)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    with ExitStack() as stack:
        stack.callback(handler.close)
        terminal = stack.enter_context(open(os.dup(2), "w", buffering=1, errors="backslashreplace"))
        if sys.stderr is sys.__stderr__:
            stack.enter_context(redirect_stderr(terminal))
        os.dup2(stack.enter_context(open(path, "ab")).fileno(), 2)
        stack.callback(os.dup2, terminal.fileno(), 2)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray\b|framesift\.stages\.pool")
        for name in ("ray", "ray.data"):
            stack.enter_context(mock.patch.object(logging.getLogger(name), "handlers", [handler]))
        yield

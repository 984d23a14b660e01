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
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from framesift.console import counted, note
from framesift.errors import FramesiftError, UsageError
from framesift.files import cache_folder, locate
from framesift.runtime.devices import shortage
from framesift.runtime.ray_guards import embedded_ray, joined_ray, replaced
from framesift.runtime.resources import CPUS_PER_CPU_WORKER, Resources


@dataclass(frozen=True)
class Shape:
    """What one worker gets, and how many workers there may be."""

    cpus: int
    gpus: int
    now: int
    most: int | None  # With None, the pool follows the cluster. Otherwise the user has asked for this many GPUs.


class Cluster:
    """Ray is imported and started at first use, so that a job with nothing to do never pays for it."""

    def __init__(self, address: str | None, resources: Resources) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS") or "local"
        if self._address.startswith("ray://"):
            raise UsageError(
                "ray:// is Ray Client, through which Ray Data does not work; run this command on the head with "
                "--address auto, or have `ray job submit` do so"
            )
        self._resources = resources
        self._cleanup = ExitStack()
        self._ray: Any = None

    @cached_property
    def log(self) -> Path:
        return cache_folder("logs") / f"ray-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"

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
                self._cleanup.enter_context(embedded_ray() if self._address == "local" else joined_ray(self._address))
            self._ray = ray
        return self._ray

    @property
    def is_there(self) -> bool:
        """Whether the job has been given a cluster, or a Ray runs in this process already."""
        return self._address != "local" or ("ray" in sys.modules and sys.modules["ray"].is_initialized())

    def batches(self, dataset: Any) -> Any:
        """Run a dataset, and stop it before Ray. After an error or Ctrl-C, Ray Data leaves that to destructors."""
        executor = dataset._create_executor()
        dataset._create_executor = lambda: executor
        reference = weakref.ref(executor)  # a finished job must let go of its workers
        self._cleanup.callback(lambda: (left := reference()) and left.shutdown(force=False))
        batches = iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
        self._cleanup.callback(batches.close)
        return batches

    def shape(self, heavy: bool) -> Shape:
        """One worker for each GPU with its share of the CPUs, or else CPU workers. Light ones get one core each."""
        wanted = self._resources.gpus if heavy else 0
        self._wait_for("GPU" if wanted else "CPU", wanted or 1)
        nodes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in self._node_resources()]
        chosen = self._resources.cpus_per_worker
        if wanted != 0 and (with_gpus := [(cores, gpus) for cores, gpus in nodes if gpus]):
            each = chosen or min(cores // gpus for cores, gpus in with_gpus)
            count = sum(min(gpus, cores // each if each else gpus) for cores, gpus in with_gpus)
            shape = Shape(each, 1, min(count, wanted or count), wanted)
        else:
            each = (chosen or min(n // math.ceil(n / CPUS_PER_CPU_WORKER) for n, _ in nodes if n)) if heavy else 1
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
            if resource == "GPU":
                raise shortage(count, present(), where)
            raise FramesiftError(f"the job needs a CPU and {where} has none; add a worker node")


def unseen(files: Sequence[str]) -> str | None:
    for file in files:
        if not locate(file).remote and not os.path.exists(file):
            return f"the worker on {socket.gethostname()} cannot see {file}; use s3:// or a folder that all nodes mount"
    return None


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
        warnings.filterwarnings("ignore", module=r"ray\b|framesift\.runtime\.ray_")
        for name in ("ray", "ray.data"):
            stack.enter_context(replaced(logging.getLogger(name), handlers=[handler]))
        yield

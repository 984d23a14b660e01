"""Running bundles of tasks as a Ray Data job on a pool of long-lived workers."""

import pickle
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from framesift.console import note_once
from framesift.errors import FramesiftError, UsageError
from framesift.files import expect_outages
from framesift.runtime.cluster import Cluster, unseen
from framesift.runtime.devices import try_gpu
from framesift.runtime.pool import Outcome, Pool, Task
from framesift.runtime.ray_feed import Feed, as_block
from framesift.runtime.resources import Demand, Slot

_MOST_WORKERS = 10_000
_ATTEMPTS = 8  # A bundle that kills every worker must end the job, and not loop.


class RayPool(Pool):
    """A lost worker's bundles run again elsewhere."""

    def __init__(self, cluster: Cluster, demand: Demand) -> None:
        self._cluster, self._demand, self._shape = cluster, demand, cluster.shape(demand.heavy)
        self.workers, self.slot = self._shape.now, Slot(self._shape.cpus, "cuda" if self._shape.gpus else "cpu")
        self.require_visible(demand.needed_files)

    def require_visible(self, files: Sequence[str]) -> None:
        self._cluster.check_visible(files)

    def map(
        self, make_worker: Callable[[Slot], Callable[[list[Task]], Outcome]], work: list[list[Task]]
    ) -> Iterator[tuple[str, Outcome]]:
        cluster, ray, finished = self._cluster, self._cluster.ray, 0
        try:
            while finished < len(work):  # A feed that ends early leaves the rest to another.
                if feed := Feed(ray, finished) if self._demand.grows else None:
                    feed.offer(work, finished)
                source = feed.dataset() if feed else ray.data.from_arrow([as_block(bundle) for bundle in work])
                batches = cluster.batches(self._dataset(source, make_worker, len(work) - finished))
                for row in (row for batch in batches for row in batch.to_pylist()):
                    if row["notice"]:
                        note_once(row["notice"])
                    if isinstance(outcome := pickle.loads(row["outcome"]), FramesiftError):
                        raise outcome
                    yield row["node"], outcome
                    finished += 1
                    if feed:
                        feed.offer(work, finished)
        except ray.exceptions.RayError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise FramesiftError(
                f"the Ray job failed ({cause}); a rerun goes on from here. Log: {cluster.log}"
            ) from error

    def _dataset(self, dataset: Any, make_worker: Callable[[Slot], Any], bundles: int) -> Any:
        ray, shape = self._cluster.ray, self._shape
        context = dataset.context
        context.enable_progress_bars = context.print_on_execution_start = False
        # One long video can take hours, and workers watch their own decoders.
        context.execution_no_progress_timeout_s = -1
        # No bundle queues at a worker, so a busy pool is 100% used. Ray would wait for 175% before it grew one.
        context.autoscaling_config.actor_pool_util_upscaling_threshold = 0.75
        context.autoscaling_config.actor_pool_util_downscaling_threshold = 0.25
        overlap = self._demand.overlap if bundles > shape.now else 1
        most = shape.most or _MOST_WORKERS
        pool = ray.data.ActorPoolStrategy(
            min_size=1,
            initial_size=min(shape.now, bundles),
            max_size=most,
            max_tasks_in_flight_per_actor=overlap,
            max_concurrent_calls_per_actor=overlap,
            enable_true_multi_threading=True,
        )
        return dataset.map_batches(
            _Worker,
            fn_constructor_args=(ray.cloudpickle.dumps(make_worker), self.slot, bool(shape.most), self._demand),
            batch_size=None,
            batch_format="pyarrow",
            compute=pool,
            num_cpus=shape.cpus,
            num_gpus=shape.gpus,
            max_task_retries=_ATTEMPTS,
        )


class _Worker:
    """Errors travel as data, so that the user gets their message and not Ray's traceback."""

    def __init__(self, make_worker: bytes, slot: Slot, gpu_required: bool, demand: Demand) -> None:
        expect_outages()
        self._error: FramesiftError | None = None
        self._notice: str | None = None
        try:
            if complaint := unseen(demand.needed_files):  # This node may have joined since the job began.
                raise UsageError(complaint)
            if slot.device == "cuda":
                device, self._notice = try_gpu(gpu_required)
                slot = replace(slot, device=device)
            self._work = pickle.loads(make_worker)(slot)
        except ModuleNotFoundError as error:
            self._error = FramesiftError(
                f"the worker on {socket.gethostname()} lacks the package '{error.name}'; install it on every node"
            )
        except FramesiftError as error:
            self._error = error

    def __call__(self, batch: pa.Table) -> pa.Table:
        import ray

        facts = {"node": ray.get_runtime_context().get_node_id(), "notice": self._notice or ""}
        return pa.Table.from_pylist(
            [facts | {"outcome": pickle.dumps(self._run(x))} for x in batch["bundle"].to_pylist()]
        )

    def _run(self, bundle: bytes) -> object:
        try:
            return self._error or self._work(pickle.loads(bundle))
        except FramesiftError as error:
            return error

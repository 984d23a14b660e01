"""Running bundles of tasks as a Ray Data job on a pool of long-lived workers."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from framesift.errors import FramesiftError, UsageError
from framesift.stages.cluster import Cluster, Shape, unseen
from framesift.storage import expect_outages

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_MAX_BUNDLES = 10_000  # each costs Ray a millisecond before any work starts
_BUNDLES_PER_WORKER = 8  # so that the last one does not leave the other workers waiting for long
_ATTEMPTS = 8  # a bundle that kills every worker must end the job, not loop


def bundles(
    tasks: Sequence[Task], cost: Callable[[Task], float], workers: int, fewest: int, enough: float
) -> list[list[Task]]:
    """Costliest first, in groups of at least `fewest` tasks that close once they cost `enough`."""
    total = sum(map(cost, tasks))
    enough = max(min(enough, total / workers / _BUNDLES_PER_WORKER), total / _MAX_BUNDLES)
    fewest = min(fewest, len(tasks) // workers)
    groups: list[list[Task]] = [[]]
    held = 0.0
    for task in sorted(tasks, key=cost, reverse=True):
        if groups[-1] and len(groups[-1]) >= fewest and held >= enough:
            groups.append([])
            held = 0.0
        groups[-1].append(task)
        held += cost(task)
    return groups


def run_on_pool(
    cluster: Cluster,
    shape: Shape,
    make_worker: Callable[[], Callable[[list[Task]], Outcome]],
    work: list[list[Task]],
    needed_files: Sequence[str],
    overlap: int = 1,
) -> Iterator[tuple[str, Outcome]]:
    """Each bundle's node and outcome as it finishes. A worker runs `overlap` at once; a lost worker's run again."""
    ray = cluster.ray
    cluster.check_visible(needed_files)
    dataset = ray.data.from_arrow([pa.table({"bundle": [pickle.dumps(bundle)]}) for bundle in work])
    context = dataset.context
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # one long video can take hours; workers watch their own decoders
    # No bundle queues at a worker, so a busy pool is 100% used. Ray would wait for 175% before it grew one.
    context.autoscaling_config.actor_pool_util_upscaling_threshold = 0.75
    context.autoscaling_config.actor_pool_util_downscaling_threshold = 0.25
    overlap = overlap if len(work) > shape.now else 1
    most = min(len(work), shape.most or len(work))
    pool = ray.data.ActorPoolStrategy(
        min_size=1,
        initial_size=min(shape.now, most),
        max_size=most,
        max_tasks_in_flight_per_actor=overlap,
        max_concurrent_calls_per_actor=overlap,
        enable_true_multi_threading=True,
    )
    outcomes = dataset.map_batches(
        _Worker,
        fn_constructor_args=(make_worker, needed_files),
        batch_size=None,
        batch_format="pyarrow",
        compute=pool,
        num_cpus=shape.cpus,
        num_gpus=shape.gpus,
        max_task_retries=_ATTEMPTS,
    )
    try:
        for batch in cluster.batches(outcomes):
            for row in batch.to_pylist():
                if isinstance(outcome := pickle.loads(row["outcome"]), FramesiftError):
                    raise outcome
                yield row["node"], outcome
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise FramesiftError(f"the Ray job failed ({cause}); a rerun goes on from here. Log: {cluster.log}") from error


class _Worker:
    """Errors travel as data, so that the user gets their message and not Ray's traceback."""

    def __init__(self, make_worker: Callable[[], Callable[[Any], Any]], needed_files: Sequence[str]) -> None:
        expect_outages()
        self._error: FramesiftError | None = None
        try:
            if complaint := unseen(needed_files):  # a node may have joined since the job began
                raise UsageError(complaint)
            self._work = make_worker()
        except FramesiftError as error:
            self._error = error

    def __call__(self, batch: pa.Table) -> pa.Table:
        import ray

        outcomes = [pickle.dumps(self._run(bundle)) for bundle in batch["bundle"].to_pylist()]
        return pa.table({"node": [ray.get_runtime_context().get_node_id()] * len(outcomes), "outcome": outcomes})

    def _run(self, bundle: bytes) -> object:
        try:
            return self._error or self._work(pickle.loads(bundle))
        except FramesiftError as error:
            return error

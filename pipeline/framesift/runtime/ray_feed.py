"""A Ray dataset to which bundles can be added while it runs, so that its workers and their models stay."""

import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

_LOOK_SECONDS = 2


def as_block(bundle: object) -> pa.Table:
    return pa.table({"bundle": [pickle.dumps(bundle)]})


class Feed:
    def __init__(self, ray: Any, first: int) -> None:
        """It begins with the bundle of that number."""
        from ray.util.queue import Queue

        # On the driver's node it outlives the loss of any other.
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self._ray, self._placement = ray, {"num_cpus": 0, "label_selector": here}
        self._queue, self._offered = Queue(actor_options=self._placement), first

    def dataset(self) -> Any:
        start = self._ray.data.from_arrow(pa.table({"start": [0]}))
        start.context.target_max_block_size = 1  # Otherwise Ray would hold bundles back to fill a block.
        return start.map_batches(_drain, fn_args=[self._queue], batch_size=None, max_retries=0, **self._placement)

    def offer(self, work: Sequence[object], finished: int) -> None:
        """Pass on the bundles that are new. Once all have finished, the dataset ends."""
        if len(work) > self._offered or finished == len(work):
            self._queue.put([as_block(bundle) for bundle in work[self._offered :]])
            self._offered = len(work)


def _drain(start: object, queue: Any) -> Iterator[pa.Table]:
    """It ends early if a worker is lost. That one's bundles wait for its restart, for which there may be no room until
    Ray lets an idle worker go; and Ray does so only once the input has ended.
    """
    import ray
    from ray._private.state import actors
    from ray.util.queue import Empty

    job = ray.JobID.from_hex(ray.get_runtime_context().get_job_id())
    while True:
        try:
            blocks = queue.get(timeout=_LOOK_SECONDS)
        except Empty:
            if actors(job_id=job, actor_state_name="RESTARTING"):
                return
            continue
        if not blocks:
            return
        yield from blocks

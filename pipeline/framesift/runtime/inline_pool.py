"""Running bundles of tasks on one worker in this process."""

import queue
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

from framesift.runtime import devices
from framesift.runtime.pool import Outcome, Pool, Task
from framesift.runtime.resources import Demand, Resources, Slot

_NODE = "inline"


class InlinePool(Pool):
    workers = 1

    def __init__(self, resources: Resources, demand: Demand) -> None:
        if demand.heavy and resources.gpus and resources.gpus > min(1, devices.gpus()):
            where = "the inline runner" if devices.gpus() > 1 else "this machine"
            raise devices.shortage(resources.gpus, min(1, devices.gpus()), where)
        cpus = resources.cpus_per_worker or devices.cores()
        self.slot = Slot(cpus, devices.local_device(resources.gpus)) if demand.heavy else Slot(1, "cpu")
        self._overlap, self._cleanup = demand.overlap, ExitStack()
        self._threads = ThreadPoolExecutor(demand.overlap)
        self._cleanup.callback(self._threads.shutdown, cancel_futures=True)

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def map(
        self, make_worker: Callable[[Slot], Callable[[list[Task]], Outcome]], work: list[list[Task]]
    ) -> Iterator[tuple[str, Outcome]]:
        worker = make_worker(self.slot)
        self._cleanup.callback(getattr(worker, "close", lambda: None))
        if self._overlap == 1:  # In the main thread, Ctrl-C stops a bundle at once.
            yield from ((_NODE, worker(bundle)) for bundle in work)
            return
        done, offered = queue.SimpleQueue[Future[Outcome]](), 0
        for _ in work:
            for bundle in work[offered:]:
                self._threads.submit(worker, bundle).add_done_callback(done.put)
            offered = len(work)
            yield _NODE, done.get().result()

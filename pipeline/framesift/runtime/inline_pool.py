"""Running bundles of tasks on one worker in this process."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any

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
        self._workers: dict[object, Any] = {}  # A second round of bundles finds the models loaded.

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def map(
        self, make_worker: Callable[[Slot], Callable[[list[Task]], Outcome]], work: list[list[Task]]
    ) -> Iterator[tuple[str, Outcome]]:
        if (worker := self._workers.get(make_worker)) is None:
            worker = self._workers[make_worker] = make_worker(self.slot)
            self._cleanup.callback(getattr(worker, "close", lambda: None))
        if self._overlap == 1:  # In the main thread, Ctrl-C stops a bundle at once.
            return ((_NODE, worker(bundle)) for bundle in work)
        return ((_NODE, each.result()) for each in as_completed([self._threads.submit(worker, x) for x in work]))

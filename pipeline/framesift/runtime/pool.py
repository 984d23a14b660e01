"""What a step sees of its workers, wherever they run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeVar

from framesift.runtime.resources import Slot

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_MAX_BUNDLES = 10_000  # Each costs Ray a millisecond before any work starts.
_BUNDLES_PER_WORKER = 8  # With fewer, the last one would leave the other workers waiting for long.


class Pool(ABC):
    workers: int  # More may join later.
    slot: Slot

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:  # noqa: B027
        pass

    def require_visible(self, files: Sequence[str]) -> None:  # noqa: B027
        """Refuse files that this machine sees and a worker does not."""

    @abstractmethod
    def map(
        self, make_worker: Callable[[Slot], Callable[[list[Task]], Outcome]], work: list[list[Task]]
    ) -> Iterator[tuple[str, Outcome]]:
        """Each bundle's node and outcome, as it finishes. A worker may have a `close` method.

        If the demand `grows`, the caller may add to `work` after each outcome.
        """


def bundles(
    tasks: Sequence[Task], cost: Callable[[Task], float], workers: int, fewest: int, enough: float
) -> list[list[Task]]:
    """Costliest first, in groups of at least `fewest` tasks that close once they cost `enough`."""
    total = sum(map(cost, tasks))
    enough = max(min(enough, total / workers / _BUNDLES_PER_WORKER), total / _MAX_BUNDLES)
    fewest = min(fewest, len(tasks) // workers)
    groups, held = list[list[Task]](), 0.0
    for task in sorted(tasks, key=cost, reverse=True):
        if not groups or (len(groups[-1]) >= fewest and held >= enough):
            groups.append([])
            held = 0.0
        groups[-1].append(task)
        held += cost(task)
    return groups

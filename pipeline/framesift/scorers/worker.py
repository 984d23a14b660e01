"""Finding the videos that lack scores, and scoring them on a worker."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

from framesift.errors import FramesiftError, StorageError
from framesift.hashing import digest
from framesift.runtime.resources import Slot
from framesift.scorers.base import Loader, Plan
from framesift.store import Store, VideoRow
from framesift.store.features import between_pauses

_FRAMES_WORTH_A_FILE = 5000


@dataclass(frozen=True)
class Need:
    """One video's scores in one set."""

    features: tuple[str, ...]
    entry: str  # What the set's ledger is to hold for it.
    held: bool  # It has scores already, which were made with something else.


@dataclass(frozen=True)
class Task:
    row: VideoRow
    needs: dict[str, Need]  # By the name of the score set.

    @property
    def cost(self) -> float:
        return (self.row.frames + _FRAMES_WORTH_A_FILE) * len(self.needs)


def pending(store: Store, plans: dict[str, Plan]) -> list[Task]:
    rows = store.videos.all().values()
    names = {name for plan in plans.values() for name in (*plan.features, plan.optional) if name}
    features = {name: store.features(name).contents() for name in names}
    read_with = {name: store.features(name).ledger.entries() for name in names}
    tasks = {row.video: Task(row, {}) for row in rows if row.status != "failed"}
    for name, plan in plans.items():
        score_set, tailoring = store.scores(name), cache(plan.tailoring)
        done, made_with = score_set.contents() if score_set.made_by(plan.recipe) else (), score_set.ledger.entries()
        for video, task in tasks.items():
            if all(video in features[each] for each in plan.features):
                optional = [each for each in filter(None, [plan.optional]) if video in features[each]]
                lacks_optional = bool(plan.optional) and not optional
                inputs = [
                    tailoring(task.row.camera or ""),
                    lacks_optional,
                    *(read_with[each][video] for each in optional),
                ]
                entry, held = digest(inputs) if any(inputs) else "", video in done
                if not held or made_with[video] != entry:
                    task.needs[name] = Need((*plan.features, *optional), entry, held)
    return [task for task in tasks.values() if task.needs]


@contextmanager
def recorded(store: Store, plans: dict[str, Plan], tasks: list[Task]) -> Iterator[set[str]]:
    """Begin the score sets. The block adds each video that it scores to the set that this gives."""
    finished = set[str]()
    with ExitStack() as stack:
        for name, plan in plans.items():
            needs = {task.row.video: task.needs[name] for task in tasks if name in task.needs}
            store.drop_metrics(name)
            store.scores(name).begin(plan.recipe, plan.paths)
            wanted, held = {video: need.entry for video, need in needs.items()}, {v for v in needs if needs[v].held}
            stack.enter_context(store.scores(name).ledger.remaking(wanted, held, finished))
        yield finished


class ScoreVideos:
    def __init__(self, store: Store, loaders: dict[str, Loader], slot: Slot) -> None:
        self._store, self._device = store, slot.device
        self._judges = {name: load(slot.device) for name, load in loaders.items()}

    def __call__(self, tasks: list[Task]) -> tuple[str, list[tuple[Task, str | None]]]:
        """The device, and each task with its error, if it had one."""
        return f"{'GPU' if self._device == 'cuda' else 'CPU'}, float32", [(task, self._score(task)) for task in tasks]

    def _score(self, task: Task) -> str | None:
        """A video's features are fetched once for all the score sets."""
        try:
            with ExitStack() as stack:
                opened = {
                    each: stack.enter_context(self._store.features(each).open(task.row.video))
                    for each in {each for need in task.needs.values() for each in need.features}
                }
                for name, need in task.needs.items():
                    sets, camera = [opened[each] for each in need.features], task.row.camera or ""
                    stretches = between_pauses(sets) if task.row.pauses else [sets]
                    self._store.scores(name).write(task.row, *(self._judges[name](x, camera) for x in stretches))
        except StorageError:
            raise
        except FramesiftError as error:
            return f"not scored: {error}"
        return None

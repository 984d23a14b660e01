"""Finding the videos that lack scores, and scoring them on a worker."""

from contextlib import ExitStack
from dataclasses import dataclass

from framesift.errors import FramesiftError, StorageError
from framesift.runtime.resources import Slot
from framesift.scorers.base import Loader, Plan
from framesift.store import Store, VideoRow

_FRAMES_WORTH_A_FILE = 5000


@dataclass(frozen=True)
class Task:
    row: VideoRow
    names: list[str]  # The score sets that lack this video.

    @property
    def cost(self) -> float:
        return (self.row.frames + _FRAMES_WORTH_A_FILE) * len(self.names)


def pending(store: Store, plans: dict[str, Plan]) -> list[Task]:
    rows = [row for row in store.videos.all().values() if row.status != "failed"]
    features = {name: store.features(name).contents() for plan in plans.values() for name in plan.features}
    done = {
        name: store.scores(name).contents() if store.scores(name).made_by(plan.recipe) else ()
        for name, plan in plans.items()
    }

    def lacks(name: str, video: str) -> bool:
        return video not in done[name] and all(video in features[each] for each in plans[name].features)

    return [Task(row, names) for row in rows if (names := [name for name in plans if lacks(name, row.video)])]


class ScoreVideos:
    def __init__(self, store: Store, loaders: dict[str, tuple[tuple[str, ...], Loader]], slot: Slot) -> None:
        self._store, self._device = store, slot.device
        self._judges = {name: (features, load(slot.device)) for name, (features, load) in loaders.items()}

    def __call__(self, tasks: list[Task]) -> tuple[str, list[tuple[Task, str | None]]]:
        """The device, and each task with its error, if it had one."""
        return f"{'GPU' if self._device == 'cuda' else 'CPU'}, float32", [(task, self._score(task)) for task in tasks]

    def _score(self, task: Task) -> str | None:
        """A video's features are fetched once for all the score sets."""
        try:
            with ExitStack() as stack:
                opened = {
                    each: stack.enter_context(self._store.features(each).open(task.row.video))
                    for each in {each for name in task.names for each in self._judges[name][0]}
                }
                for name in task.names:
                    features, judge = self._judges[name]
                    self._store.scores(name).write(task.row.video, judge([opened[each] for each in features]))
        except StorageError:
            raise
        except FramesiftError as error:
            return f"not scored: {error}"
        return None

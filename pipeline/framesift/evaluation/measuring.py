"""Reading a score set on workers, and measuring it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from framesift.evaluation import comparison
from framesift.evaluation.metrics import Measured, Tally
from framesift.evaluation.reduction import Reduced, reduce_video
from framesift.evaluation.selection import Selection
from framesift.files import in_parallel
from framesift.labels.annotations import Annotation
from framesift.labels.settings import EvaluationSettings
from framesift.runtime.pool import bundles
from framesift.runtime.resources import Demand, Resources
from framesift.runtime.runner import Runner
from framesift.store import ScoreSet, Store, VideoRow

POOL_FRAMES = 50_000_000  # Fewer are read here in less time than a cluster takes to start its workers.
_FRAMES_PER_CORE_SECOND = 2_000_000
_BUNDLE_FRAMES = 2_000_000

# A video's name in the annotations, its row, its annotation, and how many of its frames to keep.
Task = tuple[str, VideoRow, Annotation, int | None]


def compare(
    measured: dict[str, Measured], remeasure: Callable[[str, dict[str, int]], Measured]
) -> list[dict[str, Any]]:
    common = set.intersection(*(set(each.lengths) for each in measured.values()))
    if len(measured) < 2 or not common:
        return []
    limits = {video: min(each.lengths[video] for each in measured.values()) for video in common}
    return comparison.compare(
        {name: each if each.lengths == limits else remeasure(name, limits) for name, each in measured.items()}
    )


def measure(
    store: Store,
    runner: Runner,
    protocol: EvaluationSettings,
    name: str,
    selection: Selection,
    limits: dict[str, int] | None = None,
) -> Measured:
    tasks: list[Task] = [
        (key, row, annotation, limits[key] if limits else None)
        for key, (row, annotation) in selection.videos.items()
        if limits is None or key in limits
    ]
    frames = sum(map(_frames, tasks))
    tally, reducer = Tally(frames, protocol), partial(_reduce, store.scores(name), protocol)
    if frames < POOL_FRAMES and runner.name != "ray":
        runner = Runner("inline", None, Resources())
    with runner.pool(Demand(frames / _FRAMES_PER_CORE_SECOND, heavy=False, needed_files=[store.marker.uri])) as pool:
        work = bundles(tasks, _frames, pool.workers, fewest=1, enough=_BUNDLE_FRAMES)
        for _, bundle in pool.map(lambda slot: reducer, work):
            for key, video in bundle:
                tally.add(key, video)
    return tally.measure()


def _frames(task: Task) -> int:
    return task[1].frames


def _reduce(score_set: ScoreSet, protocol: EvaluationSettings, tasks: list[Task]) -> list[tuple[str, Reduced]]:
    def reduce(task: Task) -> tuple[str, Reduced]:
        key, row, annotation, limit = task
        timed = annotation.unit == "seconds"
        table = score_set.frames(row.video, ["score", "seconds"] if timed else ["score"])
        seconds = table["seconds"].to_numpy() if timed and not table["seconds"].null_count else None
        return key, reduce_video(table["score"].to_numpy(), seconds, annotation, protocol, row.status == "ok", limit)

    return in_parallel(reduce, tasks, score_set.record_file)

"""Evaluate score sets against annotations, and compare them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any

import pyarrow as pa

from framesift.console import some
from framesift.errors import UsageError
from framesift.evaluation import comparison
from framesift.evaluation.annotations import Annotation
from framesift.evaluation.metrics import Measured, Tally
from framesift.evaluation.reduction import Reduced, reduce_video
from framesift.evaluation.selection import Selection, select
from framesift.evaluation.settings import Protocol
from framesift.hashing import digest
from framesift.job import Job
from framesift.stages.cluster import Cluster
from framesift.stages.pool import bundles, run_on_pool
from framesift.stages.video_lists import load_annotations, load_split
from framesift.storage import in_parallel, locate
from framesift.store import Store, StoredSet, VideoRow
from framesift.store.folder import read_parquet, write_parquet

RAY_FRAMES = 50_000_000  # fewer are read in less time than Ray takes to start
_BUNDLE_FRAMES = 2_000_000

Task = tuple[str, VideoRow, Annotation, int | None]  # its name in the annotations, ..., and the frames to keep


@dataclass(frozen=True)
class Truth:
    annotations: list[Annotation]
    split: list[str] | None


@dataclass
class Evaluation:
    """What `evaluate` found."""

    metrics: dict[str, dict[str, Any]]  # by score set, as in metrics/<name>.json
    comparison: list[dict[str, Any]] = field(default_factory=list)  # as in metrics/comparison.parquet

    @property
    def complete(self) -> bool:
        """No annotated video failed or is partial."""
        return not any(each["failed"] or each["partial"] for each in self.metrics.values())


def load_truth(job: Job) -> Truth:
    if not job.annotations:
        raise UsageError("evaluating needs --annotations FILE")
    return Truth(load_annotations(job.annotations, job.evaluation), load_split(job.split) if job.split else None)


def evaluate(store: Store, job: Job, cluster: Cluster, truth: Truth, names: Sequence[str] = ()) -> Evaluation:
    """Evaluate the named score sets, or all of them."""
    stored = [each.name for each in store.score_sets()]
    if not stored:
        raise UsageError(f"{store.root} has no scores yet; `score` or `import scores` makes them")
    if unknown := set(names) - set(stored):
        raise UsageError(f"there are no scores '{min(unknown)}'; OUT has {', '.join(stored)}")
    rows = list(store.videos.all().values())
    selections = {
        name: select(truth.annotations, truth.split, store.rows_in(store.scores(name), rows), rows)
        for name in names or stored
    }
    for name, selection in selections.items():
        if not selection.videos:
            wanted = some(selection.missing + selection.failed, 3)
            raise UsageError(f"none of the annotated videos has '{name}' scores; they include {wanted}")
    protocol = job.evaluation.model_dump(mode="json") | {
        "annotations": job.annotations and locate(job.annotations).name,
        "split": job.split and locate(job.split).name,
        "framesift": version("framesift"),
    }
    inputs = digest([protocol, [_fingerprint(store.scores(name), each) for name, each in selections.items()]])
    if earlier := _stored_evaluation(store, list(selections), inputs):
        return earlier
    measure = partial(_measure, store, cluster, job.evaluation)
    measured = {name: measure(name, selection) for name, selection in selections.items()}
    result = Evaluation({}, _compare(measured, lambda name, limits: measure(name, selections[name], limits)))
    for name, selection in selections.items():
        coverage = {key: getattr(selection, key) for key in ("missing", "failed", "partial", "unlisted_normal")}
        store.labels(name).write_json(
            {row.video: measured[name].intervals[key] for key, (row, _) in selection.videos.items()}
        )
        store.metrics(name).write_json(measured[name].values | coverage | {"protocol": protocol, "inputs": inputs})
        result.metrics[name] = store.metrics(name).read_json()
    if result.comparison:
        write_parquet(store.comparison("parquet"), pa.Table.from_pylist(result.comparison))
        store.comparison("md").write_bytes(comparison.markdown(result.comparison).encode())
    else:  # an older one may rest on another protocol
        store.comparison("parquet").remove()
        store.comparison("md").remove()
    return result


def _fingerprint(score_set: StoredSet, selection: Selection) -> str:
    videos = [(row.video, row.status, astuple(annotation)) for row, annotation in selection.videos.values()]
    files = [entry.stamp for entry in score_set.table.location.walk()]
    return digest([score_set.name, videos, files, selection.missing, selection.failed])


def _stored_evaluation(store: Store, names: list[str], inputs: str) -> Evaluation | None:
    metrics = {name: store.metrics(name).read_json() or {} for name in names}
    if any(each.get("inputs") != inputs for each in metrics.values()):
        return None
    if len(names) == 1:
        return Evaluation(metrics)
    table = store.comparison("parquet")
    return Evaluation(metrics, read_parquet(table).to_pylist()) if table.stat() else None


def _compare(
    measured: dict[str, Measured], remeasure: Callable[[str, dict[str, int]], Measured]
) -> list[dict[str, Any]]:
    common = set.intersection(*(set(each.lengths) for each in measured.values()))
    if len(measured) < 2 or not common:
        return []
    limits = {video: min(each.lengths[video] for each in measured.values()) for video in common}
    return comparison.compare(
        {name: each if each.lengths == limits else remeasure(name, limits) for name, each in measured.items()}
    )


def _measure(
    store: Store,
    cluster: Cluster,
    protocol: Protocol,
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
    reduced: Iterator[list[tuple[str, Reduced]]]
    if frames < RAY_FRAMES:
        reduced = map(reducer, bundles(tasks, _frames, 1, fewest=1, enough=_BUNDLE_FRAMES))
    else:
        shape = cluster.shape(cpus=1, use_gpus=False)
        work = bundles(tasks, _frames, shape.now, fewest=1, enough=_BUNDLE_FRAMES)
        reduced = (outcome for _, outcome in run_on_pool(cluster, shape, lambda: reducer, work, [store.marker.uri]))
    for bundle in reduced:
        for key, video in bundle:
            tally.add(key, video)
    return tally.measure()


def _frames(task: Task) -> int:
    return task[1].frames


def _reduce(score_set: StoredSet, protocol: Protocol, tasks: list[Task]) -> list[tuple[str, Reduced]]:
    def reduce(task: Task) -> tuple[str, Reduced]:
        key, row, annotation, limit = task
        timed = annotation.unit == "seconds"
        table = score_set.table.read(row.video, ["score", "seconds"] if timed else ["score"])
        seconds = table["seconds"].to_numpy() if timed and not table["seconds"].null_count else None
        return key, reduce_video(table["score"].to_numpy(), seconds, annotation, protocol, row.status == "ok", limit)

    return in_parallel(reduce, tasks, score_set.record_file)

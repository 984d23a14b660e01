"""Evaluate score sets against annotations, and compare them."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any

import pyarrow as pa

from framesift.console import Brief, note, some
from framesift.errors import UsageError
from framesift.evaluation import comparison, concatenated, measuring
from framesift.evaluation.metrics import FURTHER
from framesift.evaluation.selection import Selection, select
from framesift.files import locate
from framesift.files.parquet import read_parquet, write_parquet
from framesift.hashing import digest
from framesift.job import Job
from framesift.labels.annotations import Annotation
from framesift.labels.folders import load_annotations, load_split
from framesift.labels.names import VideoNames
from framesift.reviewing.marking import as_annotations
from framesift.runtime.runner import Runner
from framesift.sources.source import has_suffix
from framesift.store import ScoreSet, Store, VideoRow


@dataclass(frozen=True)
class Truth:
    annotations: list[Annotation]
    split: list[str] | None
    is_one_array: bool

    def by_video(self, rows: Sequence[VideoRow]) -> tuple[list[Annotation], list[str] | None]:
        """One array that is named for no video holds the labels of all those in the split, in its order."""
        if not self.is_one_array or VideoNames(rows, rows).match([self.annotations[0].name]):
            return self.annotations, self.split
        if not self.split:
            raise UsageError(f"{self.annotations[0].origin} is named for no video; give its list of videos as --split")
        return concatenated.cut(self.annotations[0], self.split, rows), None


@dataclass(repr=False)
class Evaluation(Brief):
    """What `evaluate` found."""

    metrics: dict[str, dict[str, Any]]  # by score set, as in metrics/<name>.json
    comparison: list[dict[str, Any]] = field(default_factory=list)  # as in metrics/comparison.parquet

    @property
    def complete(self) -> bool:
        """No annotated video failed or is partial."""
        return not any(each["failed"] or each["partial"] for each in self.metrics.values())


def load_truth(store: Store, job: Job) -> Truth:
    """With no annotations, or with OUT's own `marks` as them, the marks serve."""
    marked = job.annotations in (None, f"{store.root}/marks")
    annotations = as_annotations(store) if marked else load_annotations(job.annotations or "", job.evaluation)
    is_one_array = has_suffix(job.annotations or "", [".npy"]) and len(annotations) == 1
    return Truth(annotations, concatenated.listed_videos(load_split(job.split)) if job.split else None, is_one_array)


def evaluate(store: Store, job: Job, runner: Runner, truth: Truth, names: Sequence[str] = ()) -> Evaluation:
    """Evaluate the named score sets, or all of them."""
    stored = [each.name for each in store.score_sets()]
    if not stored:
        raise UsageError(f"{store.root} has no scores yet; `score` or `import scores` makes them")
    if unknown := set(names) - set(stored):
        raise UsageError(f"there are no scores '{min(unknown)}'; OUT has {', '.join(stored)}")
    stale = {name: why for name in names or stored if (why := store.staleness(name))}
    if stale and (names or len(stale) == len(stored)):
        raise UsageError(next(iter(stale.values())))
    for why in stale.values():
        note(f"Left out: {why}")
    rows = list(store.videos.all().values())
    wanted = truth.by_video(rows)
    selections = {
        name: select(*wanted, store.scores(name).held(rows), rows) for name in names or stored if name not in stale
    }
    for name, selection in selections.items():
        if not selection.videos:
            examples = some(selection.missing + selection.failed, 3)
            raise UsageError(f"none of the annotated videos has '{name}' scores; they include {examples}")
    protocol = job.evaluation.model_dump(mode="json") | {
        "annotations": locate(job.annotations).name if job.annotations else "marks",
        "split": job.split and locate(job.split).name,
        "framesift": version("framesift"),
    }
    inputs = digest([protocol, FURTHER, [_fingerprint(store.scores(name), each) for name, each in selections.items()]])
    if earlier := _stored_evaluation(store, list(selections), inputs):
        return earlier
    measure = partial(measuring.measure, store, runner, job.evaluation)
    measured = {name: measure(name, selection) for name, selection in selections.items()}
    result = Evaluation({}, measuring.compare(measured, lambda name, limits: measure(name, selections[name], limits)))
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


def _fingerprint(score_set: ScoreSet, selection: Selection) -> str:
    videos = [(row.video, row.status, astuple(annotation)) for row, annotation in selection.videos.values()]
    return digest([score_set.name, videos, score_set.version(), selection.missing, selection.failed])


def _stored_evaluation(store: Store, names: list[str], inputs: str) -> Evaluation | None:
    metrics = {name: store.metrics(name).read_json() or {} for name in names}
    if any(each.get("inputs") != inputs for each in metrics.values()):
        return None
    if len(names) == 1:
        return Evaluation(metrics)
    table = store.comparison("parquet")
    return Evaluation(metrics, read_parquet(table).to_pylist()) if table.stat() else None

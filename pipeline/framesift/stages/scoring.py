"""Score stored features."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from framesift.console import Progress
from framesift.errors import FramesiftError, StorageError, UsageError
from framesift.job import Job
from framesift.stages.cluster import Cluster
from framesift.stages.pool import bundles, run_on_pool
from framesift.stages.scorers import Loader, Plan, trace, trm
from framesift.stages.troubles import Trouble
from framesift.storage import locate
from framesift.store import Store, VideoRow
from framesift.store.features import open_features
from framesift.store.folder import file_name
from framesift.store.models import StoredModel
from framesift.store.scores import write_verdict
from framesift.store.sets import Record

_PLANNERS = {"trace": trace.plan, "trm": trm.plan}
_BUNDLE_FRAMES = 2_000_000
_FRAMES_WORTH_A_FILE = 5000

Task = tuple[VideoRow, list[str]]  # a video, and the score sets that lack it


@dataclass
class Scoring:
    """What `score` did."""

    names: list[str]
    scored: int = 0  # videos, by this run
    troubles: list[Trouble] = field(default_factory=list)


def settled(store: Store, job: Job) -> tuple[Job, Record | None]:
    """The job with its score set's name, scorer and model filled in; and that set's record, if it is to be kept."""
    scorer = job.explicit().get("scorer")
    if job.model and not job.train:
        of_model = "trm" if StoredModel(locate(job.model)).card().kind == "trm" else "trace"
        if (scorer := scorer or of_model) != of_model:
            raise UsageError(f"the model at {job.model} is for --scorer {of_model}")
    name = job.name or scorer or job.scorer
    stored = None if job.replace else store.scores(name).record()
    if stored and (stored.imported or scorer not in (None, stored.recipe["scorer"])):
        stored = None
    model = job.model if "model" in job.explicit() or not stored else stored.paths.get("model")
    scorer = scorer or (stored.recipe["scorer"] if stored else job.scorer)
    return job.changed({"name": name, "scorer": scorer, "model": model}), stored


def plan_scores(store: Store, jobs: Sequence[Job], available: dict[str, Record]) -> dict[str, Plan]:
    plans = {}
    for job, stored in (settled(store, each) for each in jobs):
        assert job.name
        plans[job.name] = _PLANNERS[job.scorer](store, job, available, stored)
        store.scores(job.name).check(plans[job.name].recipe, job.replace)
    return plans


def score(store: Store, cluster: Cluster, plans: dict[str, Plan]) -> Scoring:
    """Score every video whose features have no scores under these recipes yet."""
    summary, tasks = Scoring(list(plans)), _pending(store, plans)
    if not tasks:
        return summary
    needed = {name: plans[name] for _, names in tasks for name in names}
    heavy = any(plan.heavy for plan in needed.values())
    shape = cluster.shape() if heavy else cluster.shape(cpus=1, use_gpus=False)
    loaders = {name: (plan.features, plan.prepare()) for name, plan in needed.items()}
    for name, plan in needed.items():
        store.drop_metrics(name)
        store.scores(name).begin(plan.recipe, plan.paths)
    work = bundles(tasks, _cost, shape.now, fewest=1, enough=_BUNDLE_FRAMES)
    device = "cuda" if shape.gpus else "cpu"
    outcomes = run_on_pool(cluster, shape, partial(ScoreVideos, store, loaders, device), work, [store.marker.uri])
    with Progress("Scoring", len(tasks), total_work=sum(map(_cost, tasks))) as progress:
        for _, outcome in outcomes:
            for task, error in outcome:
                summary.scored += not error
                summary.troubles += [Trouble(task[0].video, "failed", error)] if error else []
                progress.advance(1, _cost(task), task[0].seconds or 0)
    for name in needed:
        store.scores(name).note_devices({f"{device.replace('cuda', 'gpu').upper()}, float32"})
    return summary


def _cost(task: Task) -> float:
    return (task[0].frames + _FRAMES_WORTH_A_FILE) * len(task[1])


def _pending(store: Store, plans: dict[str, Plan]) -> list[Task]:
    features = {
        name: store.features(name).file_names() for name in {each for plan in plans.values() for each in plan.features}
    }
    lacking = {}
    for name, plan in plans.items():
        done = store.scores(name).file_names() if store.scores(name).check(plan.recipe, replace=True) else set()
        lacking[name] = set.intersection(*(features[each] for each in plan.features)) - done
    if not any(lacking.values()):
        return []
    rows = [(row, file_name(row.video)) for row in store.videos.all().values() if row.status != "failed"]
    return [(row, names) for row, file in rows if (names := [name for name in plans if file in lacking[name]])]


class ScoreVideos:
    def __init__(self, store: Store, loaders: dict[str, tuple[tuple[str, ...], Loader]], device: str) -> None:
        self._store = store
        self._scorers = {name: (features, load(device)) for name, (features, load) in loaders.items()}

    def __call__(self, tasks: list[Task]) -> list[tuple[Task, str | None]]:
        return [(task, self._score(task[0].video, task[1])) for task in tasks]

    def _score(self, video: str, names: list[str]) -> str | None:
        """A video's features are fetched once for all the score sets."""
        try:
            with ExitStack() as stack:
                opened = {
                    each: stack.enter_context(open_features(self._store.features(each).table.file(video)))
                    for each in {each for name in names for each in self._scorers[name][0]}
                }
                for name in names:
                    features, scorer = self._scorers[name]
                    write_verdict(self._store.scores(name), video, scorer([opened[each] for each in features]))
        except StorageError:
            raise
        except FramesiftError as error:
            return f"not scored: {error}"
        return None

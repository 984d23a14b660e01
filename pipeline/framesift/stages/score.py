"""Score stored features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from framesift.console import Brief, Progress
from framesift.errors import UsageError
from framesift.files import locate
from framesift.job import Job
from framesift.runtime.pool import bundles
from framesift.runtime.resources import Demand
from framesift.runtime.runner import Runner
from framesift.scorers.base import Plan, Request
from framesift.scorers.worker import ScoreVideos, pending, recorded
from framesift.store import Store
from framesift.store.models import StoredModel
from framesift.store.placing import place_videos
from framesift.store.recipes import Record
from framesift.store.troubles import Trouble

_BUNDLE_FRAMES = 2_000_000
_FRAMES_PER_CORE_SECOND = 1_000_000


@dataclass(repr=False)
class Scoring(Brief):
    """What `score` did."""

    names: list[str]
    scored: int = 0  # The videos that this run scored.
    troubles: list[Trouble] = field(default_factory=list)


def settled(store: Store, job: Job) -> tuple[Job, Record | None]:
    """The job with its score set's name, scorer and model filled in; and that set's record, if it is to be kept."""
    scorer = job.explicit().get("scorer")
    if job.model and not job.train:
        of_model = StoredModel(locate(job.model)).card().scorer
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
        request = Request(
            store,
            job.scorer,
            available,
            stored,
            job.features,
            job.asked_encoders,
            job.model,
            job.spec,
            job.resources.gpus,
            *(getattr(job, key) if key in job.model_fields_set else None for key in ("concerns", "leave_out")),
        )
        plans[job.name] = job.scorer_settings().plan(request)
        if not job.replace:
            store.scores(job.name).refuse_clash(plans[job.name].recipe)
    return plans


def score(store: Store, runner: Runner, plans: dict[str, Plan]) -> Scoring:
    """Score every video whose features have no scores under these recipes yet."""
    place_videos(store)
    summary, tasks = Scoring(list(plans)), pending(store, plans)
    if not tasks:
        return summary
    needed, cost = {name: plans[name] for task in tasks for name in task.needs}, sum(task.cost for task in tasks)
    heavy, devices = any(plan.heavy for plan in needed.values()), set()
    with runner.pool(Demand(cost / _FRAMES_PER_CORE_SECOND, heavy, [store.marker.uri])) as pool:
        loaders = {name: plan.prepare() for name, plan in needed.items()}
        work = bundles(tasks, lambda task: task.cost, pool.workers, fewest=1, enough=_BUNDLE_FRAMES)
        with recorded(store, needed, tasks) as scored, Progress("Scoring", len(tasks), total_work=cost) as progress:
            for _, (device, outcomes) in pool.map(partial(ScoreVideos, store, loaders), work):
                devices.add(device)
                for task, error in outcomes:
                    if error:
                        summary.troubles.append(Trouble(task.row.video, "failed", error))
                    else:
                        scored.add(task.row.video)
                    progress.advance(1, task.cost, task.row.seconds or 0)
    summary.scored = len(scored)
    for name in needed:
        store.scores(name).note_devices(devices)
        store.events(name).read(update_index=True)
    return summary

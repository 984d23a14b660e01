"""Say what a job would do, and change nothing."""

import tempfile
from dataclasses import dataclass, field, replace

from framesift.console import Brief
from framesift.encoders.recipe import FeatureRecipe
from framesift.extraction import plan
from framesift.extraction.identity import identify, identify_lenses
from framesift.extraction.mending import picture_rates, to_mend
from framesift.files import locate
from framesift.job import Job
from framesift.runtime import devices
from framesift.scorers.worker import pending
from framesift.stages.extract import find_videos
from framesift.stages.recipes import available_features, extracted_features, needed_features
from framesift.stages.score import plan_scores
from framesift.store import Store
from framesift.store.rehearsal import Rehearsal, forbid_changes


@dataclass(repr=False)
class DryRun(Brief):
    """What a job would do."""

    to_read: list[str] = field(default_factory=list)
    done: int = 0  # These videos would be skipped, since they have their features.
    failed: list[str] = field(default_factory=list)  # These would be skipped, since they failed before.
    left_out: dict[str, int] = field(default_factory=dict)  # The videos that are not chosen, by the reason.
    passed_over: list[str] = field(default_factory=list)
    to_score: int = 0
    to_import: list[str] = field(default_factory=list)
    to_train: list[str] = field(default_factory=list)  # A model that is there already is not trained again.
    to_replace: list[str] = field(default_factory=list)  # The stored sets that would be discarded.
    footage_seconds: float = 0  # This and the following are estimates, for the videos to read.
    bytes: int = 0
    seconds: float = 0  # On this machine alone. Still footage takes less.


def dry_run(out: str, job: Job, only_extract: bool) -> DryRun:
    with tempfile.TemporaryDirectory(prefix="framesift-") as temporary:
        store = Rehearsal(locate(out).guarded_by(forbid_changes), locate(temporary), job.timezone, job.cameras)
        if not store.exists():
            store.refuse_foreign()
        variants = job.expand()
        recipes = (
            extracted_features(store, job) if only_extract else needed_features(store, variants * bool(job.sources))
        )
        result = _reading(store, job, recipes) if job.sources else DryRun()
        if only_extract:
            return result
        ready = [each for each in variants if not (each.train or job.imports)]
        plans = plan_scores(store, ready, available_features(store, recipes))
        stored = {name: store.scores(name) for name in plans if store.scores(name).contents()}
        return replace(
            result,
            to_score=len({task.row.video for task in pending(store, plans)}.union(result.to_read)),
            to_import=list(job.imports),
            to_train=[each.name or each.scorer for each in variants if each.train],
            to_replace=result.to_replace + [f"scores/{x}" for x in stored if not stored[x].made_by(plans[x].recipe)],
        )


def _reading(store: Store, job: Job, recipes: dict[str, FeatureRecipe]) -> DryRun:
    found, rows = find_videos(store, job), plan.stored_rows(store)
    videos = (files := identify(store, found.videos, rows)) | identify_lenses(store, files, rows)
    for name in (replaced := plan.sets_to_replace(store, recipes, job.replace)):
        plan.refuse_losing(store.features(name), videos, rows)
    rates = picture_rates(videos, rows, job.frames_fps)
    mended = to_mend(store, videos, rows, rates, recipes.keys())
    tasks = plan.pending(store, videos, rows, recipes, job.retry_failed, mended, rates)
    plan.note_archived(tasks, found.archived)
    skipped = videos.keys() - {task.video for task in tasks}
    failed = sorted(video for video in skipped if rows[video].status == "failed")
    result = DryRun([task.video for task in tasks], len(skipped) - len(failed), failed, found.left_out)
    result.passed_over, result.to_replace = found.passed_over, [f"features/{name}" for name in replaced]
    if not tasks:
        return result
    from framesift.extraction.estimate import estimate  # This imports torch.

    device = devices.local_device(None if job.resources.gpus else job.resources.gpus)
    return replace(result, **vars(estimate(tasks, recipes, store.unpacked, devices.cores(), device)))

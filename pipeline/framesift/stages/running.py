"""The whole job: extract, train if asked, score, evaluate if there are annotations, and report."""

from dataclasses import dataclass
from typing import Any

from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import UsageError
from framesift.job import Job
from framesift.reporting.archive import write_report
from framesift.stages.cluster import Cluster
from framesift.stages.evaluating import Evaluation, evaluate, load_truth
from framesift.stages.extracting import Extraction, extract, find_videos, recipes_of
from framesift.stages.scoring import Scoring, plan_scores, score, settled
from framesift.stages.training import train
from framesift.stages.troubles import Trouble
from framesift.storage import locate
from framesift.store import Store
from framesift.store.models import StoredModel
from framesift.store.sets import Record


@dataclass
class Run:
    """What `run` did."""

    extraction: Extraction
    scoring: Scoring
    evaluation: Evaluation | None = None
    events: int = 0
    top_events: tuple[dict[str, Any], ...] = ()  # rows of the events table
    report: str | None = None

    @property
    def troubles(self) -> list[Trouble]:
        return self.extraction.troubles + self.scoring.troubles


def run(store: Store, job: Job, cluster: Cluster) -> Run:
    """Whatever can be found wrong at the start is, before hours go into extraction."""
    truth = load_truth(job) if job.annotations else None
    variants = [_with_model_path(store, each) for each in job.expand()]
    sources = find_videos(store, job) if job.sources else []
    recipes = needed_features(store, variants) if sources else {}
    available = store.feature_records() | {
        name: Record(recipe.values(), recipe.paths()) for name, recipe in recipes.items()
    }
    for name, recipe in recipes.items():
        store.features(name).check(recipe.values(), job.replace)
    plan_scores(store, [each for each in variants if not each.train], available)
    extraction = extract(store, job, cluster, sources, recipes) if sources else Extraction()
    for each in variants:
        if each.train:
            train(store, each, "trm" if each.scorer == "trm" else "fusion")
    result = Run(extraction, score(store, cluster, plan_scores(store, variants, store.feature_records() | available)))
    if not (names := [name for name in result.scoring.names if store.scores(name).record()]):
        return result  # no video could be read
    if truth:
        result.evaluation = evaluate(store, job, cluster, truth, names)
    best = result.evaluation.comparison[0]["name"] if result.evaluation and result.evaluation.comparison else names[0]
    found = write_report(store, best, job.report, only_if_changed=True)
    result.events, result.top_events, result.report = (
        found["events"],
        tuple(found["top"]),
        f"{store.root}/report/index.html",
    )
    return result


def _with_model_path(store: Store, job: Job) -> Job:
    return (
        job.changed({"model": f"{store.root}/models/{job.name or job.scorer}"}) if job.train and not job.model else job
    )


def needed_features(store: Store, jobs: list[Job]) -> dict[str, FeatureRecipe]:
    """The encoders that were asked for, and those that the scorers need."""
    needed: dict[str, FeatureRecipe] = {}
    for job in jobs:
        for name, recipe in _features_of(store, settled(store, job)[0]).items():
            if needed.setdefault(name, recipe).values() != recipe.values():
                raise UsageError(
                    f"the variants make the features '{name}' in two ways; set {recipe.encoder}.name in each"
                )
    return needed


def _features_of(store: Store, job: Job) -> dict[str, FeatureRecipe]:
    asked = list(job.encoders) if "encoders" in job.explicit() else []
    if not job.model or job.train:
        implied = ["clip", *["timesformer"] * job.train] if job.scorer == "trace" else [] if asked else ["i3d"]
        return recipes_of(store, job.changed({"encoders": asked + implied}))
    recipes, records = {}, store.feature_records()
    for wanted in StoredModel(locate(job.model)).card().features:
        if "imported_as" in wanted["recipe"]:
            raise UsageError(
                f"the model learned on the imported features '{wanted['name']}', which cannot be made from video"
            )
        encoder = wanted["recipe"]["encoder"]
        equal = [name for name, record in records.items() if record.recipe == wanted["recipe"]]
        name = job.spec(encoder).name or (equal[0] if equal else wanted["name"])
        recipes[name] = FeatureRecipe.stored(
            wanted["recipe"], records[name].paths if name in equal else wanted["paths"], job
        )
        given = job.spec(encoder).explicit() | job.explicit()
        if clash := next(
            (key for key, value in recipes[name].values().items() if given.get(key, value) != value), None
        ):
            raise UsageError(f"the model learned on {encoder} features with {clash}={wanted['recipe'][clash]}")
    others = [encoder for encoder in asked if all(recipe.encoder != encoder for recipe in recipes.values())]
    return recipes | (recipes_of(store, job.changed({"encoders": others})) if others else {})

"""The whole job: import and extract, train if asked, score, evaluate if there are annotations, and report."""

from dataclasses import dataclass, field, replace
from typing import Any

from framesift.console import Brief
from framesift.exchange.importing import import_arrays
from framesift.exchange.settings import ImportSettings
from framesift.extraction.plan import sets_to_replace
from framesift.extraction.summary import Extraction
from framesift.job import Job
from framesift.reporting.report import write_report
from framesift.reviewing.desk import Desk
from framesift.reviewing.incidents import Incident
from framesift.runtime.runner import Runner
from framesift.stages.evaluate import Evaluation, evaluate, load_truth
from framesift.stages.extract import extract, find_videos
from framesift.stages.recipes import available_features, needed_features
from framesift.stages.review import findings
from framesift.stages.score import Scoring, plan_scores, score
from framesift.stages.train import train, with_model_paths
from framesift.store import Store
from framesift.store.troubles import Trouble


@dataclass(repr=False)
class Run(Brief):
    """What `run` did."""

    extraction: Extraction
    scoring: Scoring
    evaluation: Evaluation | None = None
    events: int = 0
    top_events: tuple[dict[str, Any], ...] = ()  # rows of the events table
    report: str | None = None
    incidents: int = 0
    new_incidents: list[Incident] = field(default_factory=list)  # No earlier run has ended with them.
    zone: str | None = None
    undated_videos: int = 0

    @property
    def troubles(self) -> list[Trouble]:
        return self.extraction.troubles + self.scoring.troubles


def run(store: Store, job: Job, runner: Runner) -> Run:
    """Whatever can be found wrong at the start is, before hours go into extraction."""
    truth = load_truth(store, job) if job.annotations else None
    variants = with_model_paths(store, job.expand())
    for name, arrays in job.imports.items():
        import_arrays(store, arrays.source, ImportSettings.of(arrays, name, job.replace))
    found = find_videos(store, job) if job.sources else None
    recipes = needed_features(store, variants) if found else {}
    available = available_features(store, recipes)
    sets_to_replace(store, recipes, job.replace)
    plan_scores(store, [each for each in variants if not each.train], available)
    extraction = extract(store, job, runner, found, recipes) if found else Extraction()
    if to_train := [each for each in variants if each.train]:
        train(store, to_train, runner)
    result = Run(extraction, score(store, runner, plan_scores(store, variants, store.feature_records() | available)))
    if not (names := [name for name in result.scoring.names if store.scores(name).record()]):
        return result  # no video could be read
    if truth:
        result.evaluation = evaluate(store, job, runner, truth, names)
    best = result.evaluation.comparison[0]["name"] if result.evaluation and result.evaluation.comparison else names[0]
    write_report(desk := Desk(store, best), job.report, only_if_changed=True)
    return replace(result, report=f"{store.report}/index.html", **findings(desk))

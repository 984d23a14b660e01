"""Finding the margin that a user's own normal footage crosses only as often as they can bear."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from framesift.arrays import runs
from framesift.console import note
from framesift.errors import UsageError
from framesift.job import Job
from framesift.runtime.runner import Runner
from framesift.scorers.trace.calibration import lowest_level, steps
from framesift.scorers.trace.settings import TraceSettings
from framesift.stages.extract import extract, find_videos
from framesift.stages.recipes import needed_features
from framesift.stages.score import plan_scores, score
from framesift.store import Store

_CLEARANCE = 1e-4


@dataclass(frozen=True)
class Calibration:
    bias: float  # for `trace.bias`
    hours: float
    events: int  # in that footage, at that bias


def calibrate(store: Store, job: Job, runner: Runner, events_per_hour: float) -> Calibration:
    job = job.changed({"scorer": "trace"})
    sources = find_videos(store, job)
    extract(store, job, runner, sources, needed_features(store, [job]))
    score_set = store.scores(score(store, runner, plan_scores(store, [job], store.feature_records())).names[0])
    normal = {source.uri for source in sources}
    rows = score_set.held(row for row in store.videos.all().values() if row.uri in normal)
    record, hours = score_set.record(), sum(row.seconds or 0 for row in rows) / 3600
    if not (record and hours):
        raise UsageError("none of the footage could be scored, so there is nothing to calibrate on")
    settings = TraceSettings.parse(record.recipe["trace"])
    levels, lengths = zip(
        *(steps(score_set.frames(row.video, ["score"])["score"].to_numpy()) for row in rows), strict=True
    )
    level = lowest_level(np.concatenate(levels), np.concatenate(lengths), int(events_per_hour * hours))
    events = len(runs(np.concatenate(levels) > level))
    odds = logit(np.clip([level, settings.threshold], 1e-30, 1 - 1e-7).astype(float))
    if hours * events_per_hour < 3:
        note(f"{hours:.2f} h is too little footage to measure that rate, so expect more events on other footage")
    return Calibration(
        round(float(settings.bias + settings.temperature * (odds[0] - odds[1]) + _CLEARANCE), 5), hours, events
    )

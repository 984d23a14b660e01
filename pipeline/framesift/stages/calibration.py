"""Finding the margin that a user's own normal footage crosses only as often as they can bear."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from framesift.arrays import Floats, runs
from framesift.errors import UsageError
from framesift.job import Job
from framesift.stages.cluster import Cluster
from framesift.stages.extracting import extract, find_videos
from framesift.stages.running import needed_features
from framesift.stages.scoring import plan_scores, score
from framesift.store import Store
from framesift.trace.settings import TraceSettings

_MAX_FLAGGED_SHARE = 0.05  # a lower threshold gives few events too, by making them endless
_CLEARANCE = 1e-4


@dataclass(frozen=True)
class Calibration:
    bias: float  # for `trace.bias`
    hours: float
    events: int  # in that footage, at that bias


def calibrate(store: Store, job: Job, cluster: Cluster, events_per_hour: float) -> Calibration:
    job = job.changed({"scorer": "trace"})
    sources = find_videos(store, job)
    extract(store, job, cluster, sources, needed_features(store, [job]))
    score_set = store.scores(score(store, cluster, plan_scores(store, [job], store.feature_records())).names[0])
    normal = {source.uri for source in sources}
    rows = store.rows_in(score_set, (row for row in store.videos.all().values() if row.uri in normal))
    record, hours = score_set.record(), sum(row.seconds or 0 for row in rows) / 3600
    if not (record and hours):
        raise UsageError("none of the footage could be scored, so there is nothing to calibrate on")
    settings = TraceSettings.parse(record.recipe["trace"])
    levels, lengths = zip(
        *(_steps(score_set.table.read(row.video, ["score"])["score"].to_numpy()) for row in rows), strict=True
    )
    level = lowest_level(np.concatenate(levels), np.concatenate(lengths), int(events_per_hour * hours))
    events = len(runs(np.concatenate(levels) > level))
    odds = logit(np.clip([level, settings.threshold], 1e-30, 1 - 1e-7).astype(float))
    return Calibration(
        round(float(settings.bias + settings.temperature * (odds[0] - odds[1]) + _CLEARANCE), 5), hours, events
    )


def _steps(scores: Floats) -> tuple[Floats, Floats]:
    """Each stretch of one score with its length, and then a gap that parts this video from the next."""
    starts = np.flatnonzero(np.diff(scores, prepend=-1))
    return np.append(scores[starts], -1), np.append(np.diff(starts, append=len(scores)), 0)


def lowest_level(levels: Floats, lengths: Floats, allowed: int) -> float:
    """Going down from the top, the first score that would be one event too many if it were flagged."""
    order = np.argsort(-levels, kind="stable")
    turn = np.pad(np.argsort(order), 1, constant_values=len(order))
    joined = (turn[:-2] < turn[1:-1]).astype(int) + (turn[2:] < turn[1:-1])  # with neighbours that were flagged sooner
    too_many = (np.cumsum(1 - joined[order]) > allowed) | (
        np.cumsum(lengths[order]) > _MAX_FLAGGED_SHARE * lengths.sum()
    )
    return float(levels[order[too_many.argmax()]])

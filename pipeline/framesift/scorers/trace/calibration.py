"""Learning from a user's own normal footage: each camera's bars, and a bias for all of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from framesift.arrays import Floats, runs
from framesift.console import note
from framesift.scorers.base import Plan
from framesift.scorers.trace.kinds import Group
from framesift.scorers.trace.settings import TraceSettings
from framesift.scorers.trace.tailoring import margin_key
from framesift.store import ScoreSet, Store, VideoRow
from framesift.store.features import between_pauses

_MAX_FLAGGED_SHARE = 0.05  # A lower threshold gives few events too, by making them endless.
FEWEST_SECONDS = 60
_HALF_TRUSTED_SECONDS = 60
_BLOCK_SECONDS = 3
_ROOM, _ROOM_WHEN_LOWERED = 0.002, 0.004
_MOST_LOWERING = 0.02
_CLEARANCE = 1e-4


class Margins(NamedTuple):
    """What calibration keeps of one video."""

    seconds: float
    peaks: dict[Group, Floats]


def learn_cameras(store: Store, plan: Plan, rows: Sequence[VideoRow], events_per_hour: float) -> dict[str, float]:
    """Keep the bars of each camera that has enough footage among the rows, and return how many seconds each has."""
    by_camera, camera_of = defaultdict(list), store.camera_of()
    for row in rows:
        by_camera[camera_of[row.video]].append(row)
    seconds = {camera: sum(row.seconds or 0 for row in own) for camera, own in by_camera.items()}
    for camera in (camera for camera in seconds if seconds[camera] < FEWEST_SECONDS):
        note(
            f"{camera}: {seconds[camera]:.0f} s is too little to learn from (under {FEWEST_SECONDS} s); nothing changes"
        )
    if enough := {camera: total for camera, total in seconds.items() if total >= FEWEST_SECONDS}:
        judge = plan.prepare()("cpu")
        learned = {
            camera: learn_bars(
                [each for row in by_camera[camera] for each in _margins(store, plan, judge, row.video, camera)],
                events_per_hour,
            )
            for camera in enough
        }
        kept, key = store.calibrations.read_json() or {}, margin_key(plan.recipe)
        store.calibrations.write_json(kept | {key: kept.get(key, {}) | learned})
    return enough


def _margins(store: Store, plan: Plan, judge: Any, video: str, camera: str) -> Iterator[Margins]:
    names = [name for name in (*plan.features, plan.optional) if name and store.features(name).has(video)]
    with ExitStack() as stack:
        for sets in between_pauses([stack.enter_context(store.features(name).open(video)) for name in names]):
            edges = (evidence := judge.evidence(sets, camera)[1]).edge_seconds
            peaks = {group: _peaks(row, edges) for group, row in zip(evidence.groups, evidence.margins, strict=True)}
            yield Margins(float(edges[-1] - edges[0]), peaks)


def find_bias(score_set: ScoreSet, rows: Sequence[VideoRow], allowed: int) -> tuple[float, int]:
    """The lowest bias at which these videos raise no more events than allowed, and how many they then raise."""
    record = score_set.record()
    assert record
    settings = TraceSettings.parse(record.recipe["trace"])
    scores = (score_set.frames(row.video, ["score"])["score"].to_numpy() for row in score_set.held(rows))
    levels, lengths = (np.concatenate(parts) for parts in zip(*map(_steps, scores), strict=True))
    level = lowest_level(levels, lengths, allowed)
    odds = logit(np.clip([level, settings.threshold], 1e-30, 1 - 1e-7).astype(float))
    bias = settings.bias + settings.temperature * (odds[0] - odds[1]) + _CLEARANCE
    return round(float(bias), 5), len(runs(levels > level))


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


def learn_bars(videos: Sequence[Margins], events_per_hour: float) -> dict[str, float]:
    """For each group of kinds, a bar just above what one camera's ordinary footage reaches.

    A bar rises no further than the sample demands: extrapolating a few minutes to an hour lost most incidents.
    It falls with more room, and by less the shorter the sample is.
    """
    seconds, groups = sum(each.seconds for each in videos), {group: None for each in videos for group in each.peaks}
    allowed = int(events_per_hour * seconds / 3600 / max(1, len(groups)))
    trust, bars = seconds / (seconds + _HALF_TRUSTED_SECONDS), {}
    for group in groups:
        peaks = np.sort(np.concatenate([each.peaks[group] for each in videos if group in each.peaks]))[::-1]
        reached = float(peaks[min(allowed, int(_MAX_FLAGGED_SHARE * len(peaks)))])
        lowering = trust * min(max(group.bar - reached - _ROOM_WHEN_LOWERED, 0), _MOST_LOWERING)
        bars[group.name] = round(max(group.bar - lowering, reached + _ROOM), 5)
    return bars


def _peaks(margins: Floats, edge_seconds: Floats) -> Floats:
    """The highest margin of every few seconds, which are nearly independent of each other."""
    blocks = np.unique(edge_seconds[:-1] // _BLOCK_SECONDS, return_index=True)[1]
    return np.maximum.reduceat(margins, blocks)

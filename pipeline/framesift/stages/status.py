"""What a store holds."""

import re
from collections import defaultdict
from dataclasses import dataclass

import pyarrow.compute as pc

from framesift.console import Brief
from framesift.reviewing.coverage import coverage_of
from framesift.store import Store
from framesift.store.placing import placed_videos
from framesift.store.videos import as_rows


@dataclass(frozen=True)
class SetStatus:
    done: int
    pending: int
    stale: bool = False  # The scores were made from features that have since been replaced.


@dataclass(frozen=True, repr=False)
class Status(Brief):
    ok: int
    partial: int
    failed: int
    pending: int  # found by the latest job, and not yet read
    footage_seconds: float
    features: dict[str, SetStatus]
    scores: dict[str, SetStatus]
    causes: dict[str, list[str]]  # the videos that each one befell
    running: str | None  # The job that is writing now.
    timezone: str
    coverage: dict[str, dict[str, float]]  # For each camera, the seconds of footage on each local date.
    undated: int  # The videos whose time is unknown.
    passed_over: list[str]  # The files in the latest job's sources that are not footage.


def status(store: Store) -> Status:
    """It only reads, so it works beside a running job."""
    table = placed_videos(store, zone := store.zone())
    rows = as_rows(table.sort_by("video"))
    unread = set(store.planned.read_json() or []) - rows.keys()
    extractable = {
        row.video for row in rows.values() if row.status != "failed" and row.source and not row.failed_recipes
    }
    features, scores = {}, {}
    for each in store.feature_sets():
        done, record = {row.video for row in each.held(rows.values())}, each.record()
        features[each.name] = SetStatus(
            len(done), 0 if record and record.imported else len(extractable - done | unread)
        )
    for score_set in store.score_sets():
        stale, record = bool(store.staleness(score_set.name)), score_set.record()
        current = 0 if stale else len(score_set.held(rows.values()))
        inputs = [features[name] for name in (record.recipe.get("features", ()) if record else ()) if name in features]
        scorable = min((each.done + each.pending for each in inputs), default=0)
        scores[score_set.name] = SetStatus(current, max(0, scorable - current), stale)
    causes = defaultdict(list)
    for trouble in store.troubles.of(rows.values()):
        causes[re.sub(r" (near|after) \d+:\d\d:\d\d", "", trouble.cause)].append(trouble.video)
    counts = [sum(row.status == name for row in rows.values()) for name in ("ok", "partial", "failed")]
    seconds = sum(row.seconds or 0 for row in rows.values())
    by_size = dict(sorted(causes.items(), key=lambda item: -len(item[1])))
    cameras = coverage_of(table.filter(pc.field("status") != "failed"), zone)
    days = {camera: {day: sum(hours) for day, hours in each.days.items()} for camera, each in cameras.items()}
    facts = len(unread), seconds, features, scores, by_size, store.running_job(), zone.key, days
    undated = sum(each.undated_videos for each in cameras.values())
    return Status(counts[0], counts[1], counts[2], *facts, undated, store.passed_over())

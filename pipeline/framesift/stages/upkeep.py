"""What a store holds, and clearing out footage that has expired."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass

from framesift.sources.source import Source
from framesift.storage import in_parallel, locate
from framesift.store import Store
from framesift.store.folder import file_name


@dataclass(frozen=True)
class SetStatus:
    done: int
    pending: int


@dataclass(frozen=True)
class Status:
    ok: int
    partial: int
    failed: int
    pending: int  # found by the latest job, and not yet read
    footage_seconds: float
    features: dict[str, SetStatus]
    scores: dict[str, SetStatus]
    causes: dict[str, list[str]]  # the videos that each one befell
    running: str | None  # the job that is writing now


def status(store: Store) -> Status:
    """It only reads, so it works beside a running job."""
    rows = store.videos.all()
    unread = set((store.work / "planned.json").read_json() or []) - rows.keys()
    readable = {file_name(row.video): row for row in rows.values() if row.status != "failed"}
    features, scores = {}, {}
    for each in store.feature_sets():
        done, record = each.file_names() & readable.keys(), each.record()
        lacking = sum(not row.imported and not row.failed_recipes for file, row in readable.items() if file not in done)
        features[each.name] = SetStatus(len(done), 0 if record and record.imported else lacking + len(unread))
    for each in store.score_sets():
        done, record = each.file_names() & readable.keys(), each.record()
        inputs = [features[name] for name in (record.recipe.get("features", ()) if record else ()) if name in features]
        scores[each.name] = SetStatus(
            len(done), max(0, min((x.done + x.pending for x in inputs), default=0) - len(done))
        )
    causes = defaultdict(list)
    for row in rows.values():
        if row.error:
            causes[re.sub(r" (near|after) \d+:\d\d:\d\d", "", row.error)].append(row.video)
    counts = [sum(row.status == name for row in rows.values()) for name in ("ok", "partial", "failed")]
    seconds = sum(row.seconds or 0 for row in rows.values())
    by_size = dict(sorted(causes.items(), key=lambda item: -len(item[1])))
    return Status(counts[0], counts[1], counts[2], len(unread), seconds, features, scores, by_size, store.running_job())


def prune(store: Store, delete: bool) -> list[str]:
    """The videos whose file no longer exists. With `delete`, their results are removed."""
    rows = store.videos.all()
    files = {video: Source.from_json(row.source).file for video, row in rows.items() if row.source}
    distinct = sorted(set(files.values()))
    gone = {file for file, there in zip(distinct, in_parallel(_exists, distinct, store.root), strict=True) if not there}
    expired = {video for video, file in files.items() if file in gone}
    if delete:
        store.withdraw(expired, (row for row in rows.values() if row.video not in expired))
        store.videos.all(update_index=True)
        for leftover in (store.root / "report", store.work / "spans", store.work / "banks") if expired else ():
            leftover.remove_tree()
        (store.work / "planned.json").remove()
    return sorted(expired)


def _exists(file: str) -> bool:
    return bool(locate(file).stat()) if locate(file).remote else os.path.lexists(file)

"""From a score for each snippet to the `scores` and `events` tables."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from framesift.arrays import Floats, runs
from framesift.errors import FramesiftError
from framesift.store import schemas
from framesift.store.features import Timeline
from framesift.store.folder import with_schema


@dataclass(frozen=True)
class Explanation:
    reason: str
    kind: str | None = None
    setting: str | None = None
    anomalous_sentences: list[str] = field(default_factory=list)
    normal_sentences: list[str] = field(default_factory=list)
    box: list[float] | None = None


@dataclass(frozen=True)
class Verdict:
    timeline: Timeline
    scores: Floats  # one for each snippet
    threshold: float
    explain: Callable[[int], Explanation]  # for the snippet at which an event peaks


def verdict_rows(video: str, verdict: Verdict) -> tuple[pa.Table, pa.Table]:
    """The video's rows in `scores` and in `events`."""
    scores, timeline = verdict.scores.astype(np.float32), verdict.timeline
    if scores.shape != (len(timeline),):
        raise FramesiftError(f"the scorer gave scores of shape {scores.shape} for {len(timeline)} snippets")
    if not ((scores >= 0) & (scores <= 1)).all():
        raise FramesiftError("its scores are not numbers from 0 to 1; its features may be damaged")
    flagged = scores >= np.float32(verdict.threshold)
    stretches = runs(flagged)
    peaks = np.array([start + scores[start:end].argmax() for start, end in stretches], np.int64)
    starts, ends = timeline.edges[stretches.T]
    peak_frames = (timeline.edges[peaks] + timeline.edges[peaks + 1]) // 2
    explanations = [verdict.explain(peak) for peak in peaks]
    events = {
        "video": [video] * len(peaks),
        "start_frame": starts,
        "end_frame": ends,
        "start_seconds": timeline.seconds_at(starts),
        "end_seconds": timeline.seconds_at(ends),
        "peak_score": scores[peaks],
        "peak_frame": peak_frames,
        "peak_seconds": timeline.seconds_at(peak_frames),
        **{name: [getattr(each, name) for each in explanations] for name in Explanation.__dataclass_fields__},
    }
    frames, lengths = np.arange(timeline.edges[0], timeline.edges[-1]), np.diff(timeline.edges)
    rows = {
        "video": pa.repeat(video, len(frames)),
        "frame": frames,
        "seconds": timeline.seconds_at(frames),
        "score": np.repeat(scores, lengths),
        "anomalous": np.repeat(flagged, lengths),
    }
    return pa.table(rows, schemas.SCORES), with_schema(
        pa.table(events, pa.schema(map(schemas.EVENTS.field, events))), schemas.EVENTS
    )


def placed(events: pa.Table, camera: str | None, start_time: datetime | None) -> pa.Table:
    """One video's events with its camera, and with wall-clock times if it has a start."""
    columns: dict[str, list[object]] = {"camera": [camera] * len(events)}
    for edge in ("start", "end"):
        offsets = events[f"{edge}_seconds"].to_pylist()
        columns[f"{edge}_time"] = [
            start_time + timedelta(seconds=x) if start_time and x is not None else None for x in offsets
        ]
    for name, values in columns.items():
        column = schemas.EVENTS.field(name)
        events = events.set_column(schemas.EVENTS.get_field_index(name), column, pa.array(values, column.type))
    return events

"""One video's scores and annotation, boiled down to what the metrics need."""

from dataclasses import dataclass

import numpy as np

from framesift.arrays import Flags, Floats, Integers, runs
from framesift.errors import UsageError
from framesift.evaluation.ranking import Keys, rank, to_keys
from framesift.labels.annotations import Annotation
from framesift.labels.settings import EvaluationSettings

OVERLAPS = (0.1, 0.2, 0.3, 0.4, 0.5)
_SLACK_FRAMES = 32  # a dropped or padded tail, and annotators' small overruns
_SLACK_SECONDS = 1.0  # times are often rounded to whole seconds


@dataclass
class Reduced:
    frame_keys: Keys
    segment_keys: Keys
    peak: float
    auc: float | None  # It is None if its frames all have one label.
    anomalous: bool  # by its annotation, even if that lies in a dropped tail
    classes: tuple[str, ...]
    intervals: Integers  # in frames
    detections: Floats  # the peak of each stretch at or over the threshold
    matches: list[list[float]]  # for each of OVERLAPS, the peaks of the detections that found an interval


def reduce_video(
    scores: Floats,
    seconds: Floats | None,
    annotation: Annotation,
    protocol: EvaluationSettings,
    complete: bool = True,
    limit: int | None = None,
) -> Reduced:
    """`complete` is False for a damaged video, which is expected to fall short. `limit` cuts the frames further."""
    if not ((scores >= 0) & (scores <= 1)).all():
        raise UsageError(f"{annotation.name}: its stored scores are not all numbers from 0 to 1")
    labels = frame_labels(len(scores), seconds, annotation, complete)
    length = min(len(scores), annotation.frames or len(scores), len(scores) if limit is None else limit)
    length -= length % protocol.segment_frames if protocol.drop_tail else 0
    scores, labels = scores[:length], labels[:length]
    anomalous = any(end > start for start, end in annotation.intervals)
    starts = np.arange(0, length, protocol.segment_frames)
    sizes = np.diff(starts, append=length)
    segment_scores = np.add.reduceat(scores, starts, dtype=np.float64) / sizes
    segment_labels = 2 * np.add.reduceat(labels, starts, dtype=np.int64) >= sizes
    found, intervals = runs(scores >= np.float32(protocol.threshold)), runs(labels)
    peaks = np.maximum.reduceat(scores, found[:, 0])  # what lies between two stretches is lower than either
    return Reduced(
        frame_keys=(keys := to_keys(scores, labels, anomalous)),
        segment_keys=to_keys(segment_scores, segment_labels),
        auc=rank(np.sort(keys), protocol.threshold).auc if labels.any() else None,
        peak=float(scores.max(initial=0)),
        anomalous=anomalous,
        classes=annotation.classes if anomalous else (),
        intervals=intervals,
        detections=peaks,
        matches=_matches(found, peaks, intervals),
    )


def frame_labels(frames: int, seconds: Floats | None, annotation: Annotation, complete: bool) -> Flags:
    bounds = np.array(annotation.intervals).reshape(-1, 2)
    if annotation.unit == "seconds" and len(bounds):
        if seconds is None:
            raise UsageError(f"{annotation.origin}: the scores of '{annotation.name}' have no times, so give frames")
        room, has = seconds[-1] + np.diff(seconds[-2:]).sum() + _SLACK_SECONDS, f"{seconds[-1]:.1f} s"
        places = np.searchsorted(seconds, bounds - 1e-6)
    else:
        room, has, places = frames + _SLACK_FRAMES, f"{frames:,} frames", bounds.astype(np.int64)
    if complete and annotation.frames and abs(annotation.frames - frames) > _SLACK_FRAMES:
        raise _misfit(annotation, f"{annotation.frames:,} frames", f"{frames:,}")
    if complete and not annotation.frames and bounds.max(initial=0) > room:
        raise _misfit(annotation, f"an anomaly up to {bounds.max():g} ({annotation.unit})", has)
    labels = np.zeros(frames, bool)
    for start, end in places:
        labels[start:end] = True
    return labels


def _misfit(annotation: Annotation, stated: str, scored: str) -> UsageError:
    return UsageError(
        f"{annotation.origin}: '{annotation.name}' has {stated}, but its scores cover {scored}; "
        "check the video and the unit, or import with the right --frames-per-row or --frame-counts"
    )


def _matches(found: Integers, peaks: Floats, intervals: Integers) -> list[list[float]]:
    """The highest detection goes first, and takes the free interval that it overlaps most."""
    pairs = []
    for number, (start, end) in enumerate(intervals):
        near = np.arange(np.searchsorted(found[:, 1], start, "right"), np.searchsorted(found[:, 0], end))
        starts, ends = found[near].T
        overlap = (np.minimum(ends, end) - np.maximum(starts, start)) / (
            np.maximum(ends, end) - np.minimum(starts, start)
        )
        enough = overlap >= OVERLAPS[0]
        pairs += [(-peaks[at], at, -share, number) for at, share in zip(near[enough], overlap[enough], strict=True)]
    matches = []
    for least in OVERLAPS:
        taken: dict[int, int] = {}
        used = set()
        for _, detection, share, number in sorted(pairs):
            if -share >= least and detection not in taken and number not in used:
                taken[detection] = number
                used.add(number)
        matches.append([float(peaks[detection]) for detection in taken])
    return matches

"""Exact ranking metrics on any number of frames, at four bytes a frame.

The bits of a float32 from 0 to 1 sort as the number does and leave two to spare. A *key* is those bits with the
frame's label and its video's label below them, so that one in-place sort of integers ranks everything.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framesift.arrays import Flags, Floats, Integers

Keys = NDArray[np.uint32]
_IN_ANOMALOUS_VIDEO = 2
_CHUNK = 1 << 20
_CURVE_POINTS = 200


def to_keys(scores: Floats, positive: Flags, in_anomalous_video: bool = False) -> Keys:
    bits = (scores.astype(np.float32) + np.float32(0)).view(np.uint32)  # adding 0 turns -0 into 0
    return (bits << 2 | positive | _IN_ANOMALOUS_VIDEO * in_anomalous_video).astype(np.uint32, copy=False)


def scores_of(keys: Keys) -> Floats:
    scores: Floats = (keys >> 2).view(np.float32)
    return scores


def with_scores(keys: Keys, scores: Floats) -> Keys:
    """The same labels under other scores."""
    return to_keys(scores, np.zeros(len(keys), bool)) | keys & np.uint32(3)


def lowest_key(score: float) -> np.uint32:
    return np.uint32(np.float32(score).view(np.uint32) << 2)


def areas(positives: Any, negatives: Any, before: tuple[float, float] = (0, 0)) -> Floats:
    """Sums behind AUC, step AP and trapezoid AP, from counts at each score along the last axis, highest first."""
    hits = before[0] + np.cumsum(positives, axis=-1, dtype=np.float64)
    flagged = hits + before[1] + np.cumsum(negatives, axis=-1, dtype=np.float64)
    earlier = flagged - positives - negatives
    precision = hits / np.maximum(flagged, 1)
    earlier_precision = np.where(earlier > 0, (hits - positives) / np.maximum(earlier, 1), 1)
    terms = [negatives * (hits - positives / 2), positives * precision, positives * (precision + earlier_precision) / 2]
    return np.stack([term.sum(axis=-1) for term in terms])


@dataclass
class Ranking:
    """Metrics that have no value, for want of one of the labels, are None."""

    positives: int = 0
    negatives: int = 0
    auc: float | None = None
    ap: float | None = None
    ap_trapezoid: float | None = None
    f1: float | None = None
    curve: list[tuple[int, int]] = field(default_factory=list)  # true and false positives as the threshold falls


def rank(sorted_keys: Keys, threshold: float, only_anomalous_videos: bool = False) -> Ranking:
    sums, hits, misses = np.zeros(3), 0, 0
    flagged_hits = flagged = 0
    curves = []
    for lowest, positives, negatives in _counts_by_score(sorted_keys, only_anomalous_videos):
        sums += areas(positives, negatives, (hits, misses))
        over = lowest >= lowest_key(threshold)
        flagged_hits += int(positives[over].sum())
        flagged += int(positives[over].sum() + negatives[over].sum())
        curves.append(_thinned(np.stack([hits + positives.cumsum(), misses + negatives.cumsum()], axis=1)))
        hits, misses = hits + int(positives.sum()), misses + int(negatives.sum())
    if not hits:
        return Ranking(0, misses)
    curve = [(int(true), int(false)) for true, false in _thinned(np.concatenate(curves))]
    auc = float(sums[0] / hits / misses) if misses else None
    return Ranking(
        hits, misses, auc, float(sums[1] / hits), float(sums[2] / hits), 2 * flagged_hits / (hits + flagged), curve
    )


def _counts_by_score(sorted_keys: Keys, only_anomalous_videos: bool) -> Iterator[tuple[Integers, Integers, Integers]]:
    """Each distinct score's lowest key and counts, highest first, a chunk at a time."""
    end = len(sorted_keys)
    while end:
        lowest = np.unique(sorted_keys[max(0, end - _CHUNK) : end] >> 2) << 2
        edges = np.searchsorted(
            sorted_keys[:end],
            np.append((lowest[:, None] + np.arange(4, dtype=np.uint32)).ravel(), np.uint32(lowest[-1] + 4)),
        )
        counts = np.diff(edges).reshape(-1, 2, 2)[::-1]  # by score, video label and frame label
        by_label = counts[:, 1] if only_anomalous_videos else counts.sum(axis=1)
        yield lowest[::-1], by_label[:, 1], by_label[:, 0]
        end = int(edges[0])


def _thinned(points: Integers) -> Integers:
    """Points about evenly spaced along a curve, for drawing."""
    length = (points - points[0]) / np.maximum(points[-1] - points[0], 1) @ np.ones(2)
    places = np.searchsorted(length, np.linspace(0, length[-1], _CURVE_POINTS))
    return points.take(np.unique(np.append(places, len(points) - 1)), axis=0, mode="clip")

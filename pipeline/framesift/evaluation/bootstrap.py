"""Intervals by resampling videos: the frames of one video are far from independent."""

from collections.abc import Sequence

import numpy as np

from framesift.arrays import Floats
from framesift.evaluation.ranking import Keys, areas, lowest_key
from framesift.labels.settings import EvaluationSettings

_BINS = 1024
_VIDEOS_AT_ONCE = 256


def resample(videos: Sequence[Keys], frames: Keys, protocol: EvaluationSettings) -> dict[str, Floats]:
    """Each metric on each resample, NaN where it has no value. `frames` holds all the videos' keys.

    Scores fall in 1,024 bins of equal count, which makes a resample one matrix product.
    The draws depend only on the seed and the number of videos, so two score sets' results are paired.
    """
    sample = np.sort(frames[:: max(1, len(frames) >> 20)] >> 2 << 2)
    cut = lowest_key(protocol.threshold)
    edges = np.unique(np.concatenate([np.array([0, cut], np.uint32), sample[:: max(1, len(sample) // _BINS)]]))
    random = np.random.default_rng(protocol.seed)
    weights = np.empty((protocol.resamples, len(videos)), np.uint8)
    for row in weights:
        row[:] = np.bincount(random.integers(len(videos), size=len(videos)), minlength=len(videos))
    bounds = np.append(edges, np.uint32(0xFFFFFFFF))
    totals = np.zeros((protocol.resamples, len(edges) * 4))
    for first in range(0, len(videos), _VIDEOS_AT_ONCE):
        counts = [_histogram(keys, bounds) for keys in videos[first : first + _VIDEOS_AT_ONCE]]
        totals += weights[:, first : first + _VIDEOS_AT_ONCE] @ np.array(counts, np.float64)
    by_kind = totals.reshape(protocol.resamples, 2, 2, len(edges))[..., ::-1]
    calm, quiet, positives = by_kind[:, 0, 0], by_kind[:, 1, 0], by_kind[:, 1, 1]
    negatives, over = calm + quiet, edges[::-1] >= cut
    hits, sums = positives.sum(axis=1), areas(positives, negatives)
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "auc": sums[0] / hits / negatives.sum(axis=1),
            "ap": sums[1] / hits,
            "ap_trapezoid": sums[2] / hits,
            "far": calm[:, over].sum(axis=1) / calm.sum(axis=1),
            "anomaly_auc": areas(positives, quiet)[0] / hits / quiet.sum(axis=1),
            "f1": 2 * positives[:, over].sum(axis=1) / (hits + (positives + negatives)[:, over].sum(axis=1)),
        }


def interval(resampled: Floats) -> tuple[float, float] | None:
    """The middle 95% of the resamples that have a value, if most do."""
    defined = resampled[np.isfinite(resampled)]
    if len(defined) <= len(resampled) / 2:
        return None
    low, high = np.quantile(defined, [0.025, 0.975])
    return float(low), float(high)


def _histogram(keys: Keys, bounds: Keys) -> Floats:
    """Counts by the two label bits, and within them by bin."""
    ordered = np.sort(keys)
    return np.concatenate([np.diff(np.searchsorted(ordered[ordered & 3 == kind], bounds)) for kind in range(4)])

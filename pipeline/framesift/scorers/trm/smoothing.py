"""Test-time smoothing."""

import numpy as np

from framesift import curves
from framesift.arrays import Floats, Integers
from framesift.scorers.trm.settings import TrmScoring


def finish(scores: Floats, segments: Integers, edge_seconds: Floats, settings: TrmScoring) -> Floats:
    length = settings.smoothing_snippets
    if settings.smoothing == "gaussian":
        scores = curves.smooth(scores, edge_seconds, settings.smoothing_seconds)
    elif settings.smoothing == "slide":
        scores = np.convolve(np.pad(scores, (0, length - 1), mode="edge"), np.full(length, 1 / length), "valid")
    else:
        scores = _group_means(scores, np.arange(len(scores)) // length)
    if settings.edges == "segments":
        scores = _group_means(scores, segments)
    return curves.fill_gaps(scores, edge_seconds, settings.merge_gap_seconds).clip(0, 1)


def _group_means(values: Floats, groups: Integers) -> Floats:
    means: Floats = (np.bincount(groups, values) / np.bincount(groups))[groups]
    return means

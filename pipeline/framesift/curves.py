"""Smoothing a value for each snippet. Lengths are in seconds, so that they mean the same at any frame rate."""

import numpy as np
from scipy import ndimage

from framesift.arrays import Floats


def _snippet_seconds(edge_seconds: Floats) -> float:
    lengths = np.diff(edge_seconds)
    return max(float(np.median(lengths[:-1] if len(lengths) > 1 else lengths)), 1e-3)  # The last may be short.


def in_snippets(seconds: float, edge_seconds: Floats) -> float:
    """How many snippets last that long, but no more than the video has."""
    return min(seconds / _snippet_seconds(edge_seconds), len(edge_seconds))


def smooth(values: Floats, edge_seconds: Floats, deviation_seconds: float) -> Floats:
    deviation = in_snippets(deviation_seconds, edge_seconds)
    smoothed: Floats = ndimage.gaussian_filter1d(values, deviation, mode="reflect") if deviation else values
    return smoothed


def fill_gaps(values: Floats, edge_seconds: Floats, gap_seconds: float) -> Floats:
    """Fill every dip no longer than the gap up to the lower of its two sides, which merges events at any threshold."""
    size = int(in_snippets(gap_seconds, edge_seconds)) + 1
    padded = np.pad(values, size, constant_values=-np.inf)  # A dip at either end of the video stays.
    filled: Floats = ndimage.grey_closing(padded, size)[size:-size]
    return filled

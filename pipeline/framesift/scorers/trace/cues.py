"""What the course of a video says, apart from any sentence."""

import numpy as np
from scipy import ndimage

from framesift.arrays import Floats
from framesift.curves import in_snippets

_USUAL_CHANGE = 0.02  # 1 - cosine between CLIP embeddings half a second apart, when people move about
_CHANGE_RANGE = 4
_USUAL_ABRUPTNESS = 0.25
_STEADY = 0.1  # This bounds the log from below, so that stillness is not decisive.
_USUAL_HEADROOM = 0.022  # An ordinary view's margin lies at least this far under the bar.
_CAMERA_SECONDS = 600
_TRUSTED_AFTER_SECONDS = 120


def abruptness(measured: Floats) -> Floats:
    """The log of how abruptly the picture moves, against the usual. Where that is unknown, the neighbours say."""
    if not (known := np.flatnonzero(~np.isnan(measured))).size:
        return np.zeros(len(measured))
    filled = np.interp(np.arange(len(measured)), known, measured[known])
    logged: Floats = np.log((filled + _STEADY) / (_USUAL_ABRUPTNESS + _STEADY))
    return logged


def change(embeddings: Floats) -> Floats:
    """The log of how fast the picture changes, against the usual. Bounded, so that a cut or a still is not decisive."""
    if len(embeddings) < 2:
        return np.zeros(len(embeddings))
    steps = np.pad(1 - np.einsum("ij,ij->i", embeddings[1:], embeddings[:-1]), 1, mode="edge")
    ratio = (steps[1:] + steps[:-1]) / 2 / _USUAL_CHANGE
    logged: Floats = np.log(np.clip(ratio, 1 / _CHANGE_RANGE, _CHANGE_RANGE))
    return logged


def camera_offset(margins: Floats, edge_seconds: Floats, bar: float, most: float) -> Floats:
    """How much of the margin is the camera's ordinary view: its median over ten minutes, where that is high.

    A short video may be all incident, so it is trusted less; and the cap leaves a long incident standing.
    """
    size = int(in_snippets(_CAMERA_SECONDS, edge_seconds)) | 1
    usual = np.median(margins) if size >= len(margins) else ndimage.median_filter(margins, size, mode="reflect")
    seconds = edge_seconds[-1] - edge_seconds[0]
    offset: Floats = np.clip(usual - bar + _USUAL_HEADROOM, 0, most) * seconds / (seconds + _TRUSTED_AFTER_SECONDS)
    return offset

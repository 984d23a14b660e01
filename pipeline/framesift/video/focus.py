"""Finding the place in a snippet that moves, and how abruptly it does.

A person who is a tenth of the picture's height covers one of CLIP's patches. A crop around them covers dozens.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from framesift.arrays import Flags, Floats, Pixels
from framesift.video.areas import WHOLE, Areas, Box
from framesift.video.change import BLUR, GREY_PIXELS, STILL_LEVELS, beyond_noise, grey_size
from framesift.video.pictures import Frame
from framesift.video.sampling import Snippet

_EXTENT = 0.3  # What moves reaches as far as this share of the peak.
_POINT_BLURS = math.sqrt(-8 * math.log(_EXTENT))  # A single point would reach this many blurs across.
_ROOM, _SMALLEST_SIDE = 1.2, 0.15  # Sides are shares of the picture's short side.
_WIDE_ROOM, _WIDEST_SIDE = 1.6, 0.6
_FEWEST_PIXELS = 64  # With fewer of the video's own across, a crop is a blur in which CLIP sees anything.
_BLACK_LEVEL = 24
_FLOW_SIDE = 96
_FLOW_SECONDS = 0.2
_FLOW_NOISE_PIXELS = 2
_OVERVIEW_EVERY = 4
_HIDDEN_GREY = 114


@dataclass(frozen=True)
class Focus:
    pixels: Pixels  # What the encoder is shown.
    box: Box  # Where the motion is. It is the whole picture if nothing moves.
    abruptness: float  # From 0 for steady motion to 2 for a dead stop. It is NaN where the frames are too few to tell.


def focus_of(snippet: Snippet, areas: Areas, still: bool = False) -> Focus:
    """The snippet's picks are a frame from a second ago, and then three frames 0.2 s apart."""
    earlier, before, middle, after = snippet.picked
    width, height = middle.display.size(middle.decoded)
    scale, size = math.sqrt(GREY_PIXELS / width / height), grey_size(width, height)
    greys = [_grey(frame, size) for frame in (before, middle, after)]
    small, counts = [_resized(grey, size) for grey in greys], areas.mask(size[1], size[0])
    scene = _scene(small, counts)
    least_side = _FEWEST_PIXELS * scale
    found = None if still else _strongest(_change(small[1], small[::2]) * counts, scene, least_side)
    abruptness = math.nan if middle is before or middle is after else 0.0
    if found and not math.isnan(abruptness):
        abruptness = _abruptness(greys, found[0], (middle.seconds - before.seconds, after.seconds - middle.seconds))
    if not (found or still):  # Smoke is too slow for 0.2 s, and so is a time-lapse.
        found = _strongest(_change(small[1], [_resized(_grey(earlier, size), size)]) * counts, scene, least_side)
    # The stored whole pictures show the ignored areas too, so such a camera needs overviews of its own.
    if not found or (areas and snippet.number % _OVERVIEW_EVERY == _OVERVIEW_EVERY - 1):
        return Focus(_cut(middle, scene, areas), scene if areas else WHOLE, abruptness)
    # The two sizes take turns, and smoothing then averages them. That measures better than either alone.
    return Focus(_cut(middle, found[snippet.number % 2], areas), found[0], abruptness)


def _grey(frame: Frame, half_size: tuple[int, int]) -> Pixels:
    """At twice the size at which motion is found, which measuring it needs."""
    return np.ascontiguousarray(frame.display.grey(frame.decoded, (2 * half_size[0], 2 * half_size[1])))


def _resized(picture: Pixels, size: tuple[int, int]) -> Any:
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _cut(frame: Frame, box: Box, areas: Areas) -> Pixels:
    pixels = frame.rgb()
    part = box.slices(*pixels.shape[:2])
    if not areas:
        return pixels[part]
    return np.where(areas.mask(*pixels.shape[:2])[part][..., None], pixels[part], np.uint8(_HIDDEN_GREY))


def _change(middle: Pixels, others: Sequence[Pixels]) -> Floats:
    """How much each pixel changes, beyond noise and beyond what the whole picture does when the exposure changes."""
    differences = [other.astype(np.float32) - middle for other in others]
    beyond = [np.minimum(np.abs(each), np.abs(each - np.median(each[::4, ::4]))) for each in differences]
    return beyond_noise(np.mean(beyond, axis=0))


def _scene(greys: Sequence[Pixels], counts: Flags) -> Box:
    """The part of the picture that counts, without black borders. A dark picture keeps all of it."""
    height, width = counts.shape
    lit = np.max(greys, axis=0) > _BLACK_LEVEL
    inside = np.outer(lit.mean(axis=1) > 0.15, lit.mean(axis=0) > 0.15)
    kept = next(each for each in (inside & counts, counts, np.ones_like(counts)) if each.sum() > counts.sum() / 4)
    rows, columns = np.flatnonzero(kept.any(axis=1)), np.flatnonzero(kept.any(axis=0))
    return Box(columns[0] / width, rows[0] / height, (columns[-1] + 1) / width, (rows[-1] + 1) / height)


def _strongest(change: Floats, scene: Box, least_side: float) -> tuple[Box, Box] | None:
    """A square that fits the strongest motion, and a wide one around it. None if nothing moves."""
    height, width = change.shape
    short = min((scene.right - scene.left) * width, (scene.bottom - scene.top) * height)
    blurred: Any = cv2.GaussianBlur(change, (0, 0), BLUR * short, borderType=cv2.BORDER_CONSTANT)
    _, peak, _, (x, y) = cv2.minMaxLoc(blurred)
    if peak < STILL_LEVELS:
        return None
    if not (scene.left <= x / width < scene.right and scene.top <= y / height < scene.bottom):
        return _strongest(change, WHOLE, least_side)  # What looked like a border is only dark.
    _, labels, extents, _ = cv2.connectedComponentsWithStats((blurred > _EXTENT * peak).view(np.uint8), connectivity=4)
    left, top, across, down, _ = extents[labels[y, x]].tolist()

    def square(centre_x: float, centre_y: float, side: float) -> Box:
        wide, high = side / width, side / height
        start_x = max(scene.left, min(centre_x / width - wide / 2, scene.right - wide))
        start_y = max(scene.top, min(centre_y / height - high / 2, scene.bottom - high))
        return Box(start_x, start_y, start_x + wide, start_y + high)

    extent = math.sqrt(max(0, max(across, down) ** 2 - (_POINT_BLURS * BLUR * short) ** 2))
    fitted = min(max(_ROOM * extent, _SMALLEST_SIDE * short, least_side), short)
    wide = min(_WIDE_ROOM * fitted, _WIDEST_SIDE * short)
    return square(left + across / 2, top + down / 2, fitted), square(x, y, wide)


def _abruptness(greys: Sequence[Pixels], box: Box, intervals: tuple[float, float]) -> float:
    """How far the velocity changes, as a share of the speed, with braking counted twice.

    People and traffic move steadily. Blows, falls and collisions do not.
    """
    crops = [_resized(grey[box.slices(*grey.shape)], (_FLOW_SIDE, _FLOW_SIDE)) for grey in greys]
    wholes = [_resized(grey, (80, 64)) for grey in greys]
    to_crop = _FLOW_SIDE / np.array([80 * (box.right - box.left), 64 * (box.bottom - box.top)])

    backward = _flow(crops[1], crops[0])
    # The search for the next step starts from steady motion. Otherwise, losing track of a fast car looks like braking.
    forward = _flow(crops[1], crops[2], guess=backward * np.float32(-intervals[1] / intervals[0]))

    def velocity(flow: Any, other: int, seconds: float) -> Any:
        camera = np.median(_flow(wholes[1], wholes[other]).reshape(-1, 2), axis=0) * to_crop
        return (flow - camera) * _FLOW_SECONDS / seconds

    old, new = velocity(backward, 0, -intervals[0]), velocity(forward, 2, intervals[1])
    old_speed, new_speed, turn = (np.hypot(each[..., 0], each[..., 1]) for each in (old, new, new - old))
    share = (turn + np.maximum(old_speed - new_speed, 0)) / (old_speed + new_speed + _FLOW_NOISE_PIXELS)
    # What would leave the crop, or has only just entered it, cannot be followed.
    ends = np.indices((_FLOW_SIDE, _FLOW_SIDE)).T - np.stack([backward, forward])
    followed = ((ends >= _FLOW_NOISE_PIXELS) & (ends < _FLOW_SIDE - _FLOW_NOISE_PIXELS)).all(axis=(0, 3))
    weights = _change(crops[1], crops[::2])
    return float((share * weights)[followed].sum() / (weights.sum() + 100))  # A few changed pixels prove nothing.


def _flow(first: Pixels, second: Pixels, guess: Any = None) -> Any:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)  # A used one would remember its last guess.
    search.setFinestScale(1)
    return search.calc(first, second, guess)

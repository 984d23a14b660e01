"""Telling whether anything has changed between two pictures, apart from noise and a running clock."""

import math
from collections import deque
from typing import Any

import av
import cv2
import numpy as np

from framesift.arrays import Flags, Floats, Pixels
from framesift.video.pictures import Display

GREY_PIXELS = 160 * 120  # Change is found at this size, whatever the video's own.
BLUR = 0.06  # This is a share of the picture's short side.
STILL_LEVELS = 0.15
_NOISE_LEVELS = 5
_MOST_LEVELS = 40  # A stark edge counts no more than this, so that a headlight does not outweigh a person.
_CLOCK_MARGIN, _CLOCK_HEIGHT, _CLOCK_WIDTH = 1 / 6, 0.1, 1 / 3

cv2.setNumThreads(1)  # There is a decoder process for each core already.


def grey_size(width: int, height: int) -> tuple[int, int]:
    scale = math.sqrt(GREY_PIXELS / width / height)
    return max(8, round(width * scale)), max(8, round(height * scale))


def beyond_noise(levels: Floats) -> Floats:
    return np.clip(levels - _NOISE_LEVELS, 0, _MOST_LEVELS)


class Lookout:
    """Compares one video's pictures. It learns where a clock ticks, and then overlooks that place."""

    def __init__(self) -> None:
        self._clock: Flags = np.zeros((0, 0), bool)
        self._latest = deque[tuple[av.VideoFrame, Pixels]](maxlen=4)

    def grey(self, picture: av.VideoFrame, display: Display) -> Pixels:
        for known, grey in self._latest:  # A skipped stretch shows one picture many times.
            if known is picture:
                return grey
        self._latest.append((picture, np.array(display.grey(picture, grey_size(*display.size(picture))))))
        return self._latest[-1][1]

    def differ(self, first: Pixels, second: Pixels) -> bool:
        if first is second or first.shape != second.shape:
            return first is not second
        if self._clock.shape != first.shape:
            self._clock = np.zeros(first.shape, bool)
        change = beyond_noise(np.abs(first.astype(np.float32) - second)) * ~self._clock
        if not _stands_out(change):
            return False
        places = cv2.dilate((change > _NOISE_LEVELS).view(np.uint8), np.ones((3, 3))).astype(bool)
        if _could_be_clock(places):
            self._clock = joined if _could_be_clock(joined := places | self._clock) else places
        return True


def _stands_out(change: Floats) -> bool:
    deviation = BLUR * min(change.shape)
    if change.sum() < STILL_LEVELS * 2 * math.pi * deviation**2:  # Even in one spot it would be too little.
        return False
    blurred: Any = cv2.GaussianBlur(change, (0, 0), deviation, borderType=cv2.BORDER_CONSTANT)
    return bool(blurred.max() >= STILL_LEVELS)


def _could_be_clock(places: Flags) -> bool:
    """Whether they lie in a short line near the top or the bottom, where recorders draw the time."""
    rows, columns, margin = np.array(places.any(axis=1)), places.any(axis=0), round(_CLOCK_MARGIN * len(places))
    return bool(0 < rows.mean() <= _CLOCK_HEIGHT and columns.mean() <= _CLOCK_WIDTH and not rows[margin:-margin].any())

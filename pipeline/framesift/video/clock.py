"""Seconds that start at 0 and only rise, from timestamps that need not."""

import statistics
from collections import deque
from fractions import Fraction

import numpy as np

from framesift.arrays import Floats

_RESTART_SECONDS = 1.0
_SHORTEST_PAUSE_SECONDS = 2
_PAUSE_INTERVALS = 10  # A pause is long against the usual interval too, so that a time-lapse has none.
_INTERVALS_KEPT = 32


def pause_seconds(usual_interval: float) -> float:
    """A longer interval between two frames is a pause in the recording."""
    return max(_SHORTEST_PAUSE_SECONDS, _PAUSE_INTERVALS * usual_interval)


def has_pause(seconds: Floats) -> bool:
    intervals = np.diff(seconds)
    return bool(intervals.size) and bool(intervals.max() > pause_seconds(float(np.median(intervals))))


class Clock:
    def __init__(self, time_base: Fraction, step_seconds: float, origin: int | None = None) -> None:
        self.origin = origin  # The timestamp of the video's first frame.
        self.step_seconds = step_seconds
        self.repaired = False  # Whether any frame's time had to be worked out from earlier frames.
        self.pauses: list[tuple[float, float]] = []  # When the recording stopped, and when it went on.
        self._time_base = time_base
        self._shift = 0.0
        self._last: float | None = None
        self._intervals = deque[float](maxlen=_INTERVALS_KEPT)

    @property
    def end_seconds(self) -> float:
        """When the latest frame leaves the screen."""
        return 0.0 if self._last is None else self._last + self.step_seconds

    @property
    def paused_at(self) -> float | None:
        """If a pause lies just before the latest frame, when it began."""
        return self.pauses[-1][0] if self.pauses and self.pauses[-1][1] == self._last else None

    def foresee(self, timestamps: list[int]) -> None:
        """Learn the usual interval from the first packets, since a pause may follow the very first frame."""
        self._intervals.extend((np.diff(sorted(set(timestamps))) * float(self._time_base)).tolist())

    def is_pause(self, interval: float) -> bool:
        if interval <= _SHORTEST_PAUSE_SECONDS or not self._intervals:
            return False
        return interval > pause_seconds(statistics.median_low(self._intervals))

    def seconds(self, timestamp: int | None, duration: int, keyframe: bool = False) -> float:
        """The time of the next frame. Both numbers are in the time base; a duration of 0 is unknown."""
        expected, stated = self.end_seconds, self._in_seconds(duration)
        if stated and not self.is_pause(stated):  # MP4 counts a pause into the frame before it.
            self.step_seconds = stated
        elif stated:
            self.step_seconds = statistics.median_low(self._intervals)
        if timestamp is None:
            self._last, self.repaired = expected, True
            return expected
        if self.origin is None:
            self.origin, self._shift = timestamp, expected
        seconds = self._in_seconds(timestamp - self.origin) + self._shift
        if self._last is None:
            self._last = seconds
        elif seconds > self._last:
            if self.is_pause(seconds - self._last):
                self.pauses.append((expected, seconds))
            self._intervals.append(seconds - self._last)
            self._last = seconds
        elif self._last - seconds > (2 * self.step_seconds if keyframe else _RESTART_SECONDS):
            self._shift += expected - seconds  # The clock restarted or wrapped, as where recordings were joined.
            self._last, self.repaired = expected, True
        else:  # After a small step back, time advances slowly until the timestamps have caught up.
            self._last, self.repaired = self._last + self.step_seconds / 16, True
        return self._last

    def _in_seconds(self, ticks: int) -> float:
        return ticks * self._time_base.numerator / self._time_base.denominator

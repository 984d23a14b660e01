"""Seconds that start at 0 and only rise, from timestamps that need not."""

from fractions import Fraction

_RESTART_SECONDS = 1.0


class Clock:
    def __init__(self, time_base: Fraction, step_seconds: float, origin: int | None = None) -> None:
        self.origin = origin  # The timestamp of the video's first frame.
        self.step_seconds = step_seconds
        self.repaired = False  # Whether any frame's time had to be worked out from earlier frames.
        self._time_base = time_base
        self._shift = 0.0
        self._last: float | None = None

    @property
    def end_seconds(self) -> float:
        """When the latest frame leaves the screen."""
        return 0.0 if self._last is None else self._last + self.step_seconds

    def seconds(self, timestamp: int | None, duration: int) -> float:
        """The time of the next frame. Both arguments are in the time base; a duration of 0 is unknown."""
        expected = self.end_seconds
        self.step_seconds = float(duration * self._time_base) or self.step_seconds
        if timestamp is None:
            self._last, self.repaired = expected, True
            return expected
        if self.origin is None:
            self.origin, self._shift = timestamp, expected
        seconds = (timestamp - self.origin) * self._time_base.numerator / self._time_base.denominator + self._shift
        if self._last is not None and seconds <= self._last:
            self.repaired = True
            if self._last - seconds > _RESTART_SECONDS:  # The clock restarted, as where recordings were joined.
                self._shift += expected - seconds
                seconds = expected
            else:  # After a small step back, time advances slowly until the timestamps have caught up.
                seconds = self._last + self.step_seconds / 16
        self._last = seconds
        return seconds

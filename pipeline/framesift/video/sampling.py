"""Cutting a stream of frames into snippets, and picking the frames that an encoder sees."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from framesift.video.areas import Areas
from framesift.video.pictures import Frame

_ROUNDING = 0.002  # seconds; many formats keep only milliseconds


@dataclass(frozen=True)
class Sampling:
    """Time moves in ticks: one per frame, or `fps` per second. A snippet is `length` ticks."""

    length: int
    picks: tuple[int, ...]  # ticks from the snippet's first, rising; negative ones lie before it
    fps: float | None = None
    focus: Areas | None = None  # With this, the encoder is shown the place that moves, within these areas.
    holds: bool = False  # While the picture stays the same, one embedding may stand for many snippets.

    def first_tick(self, index: int, seconds: float) -> int:
        """The first that shows this frame."""
        return math.ceil((seconds - _ROUNDING) * self.fps) if self.fps else index

    def picks_frame(self, index: int, start_seconds: float, end_seconds: float) -> bool:
        ticks = range(self.first_tick(index, start_seconds), self.first_tick(index + 1, end_seconds))
        return any((tick - pick) % self.length == 0 for tick in ticks for pick in self.picks)

    def lead_frames(self, source_fps: float) -> int:
        """How many frames before a snippet must be at hand, with room for an uneven rate."""
        return math.ceil((1 - min(0, self.picks[0])) * (2 * source_fps / self.fps if self.fps else 1))


@dataclass(frozen=True)
class Snippet:
    number: int  # Counted in time, so that it is the same in a span as in a reading from the start.
    start_frame: int
    frame_seconds: list[float]  # of every frame that it covers
    end_seconds: float
    picked: list[Frame]


class MissingHistoryError(Exception):
    """Reading began too late to know where a snippet starts, or what came before it."""


class UndecodedError(Exception):
    """A frame that was left undecoded turns out to matter."""


class Sampler:
    """Gives the snippets whose first frame is in [start, end), exactly as a reading from frame 0 would.

    A tick shows the frame that is on screen then; before the video that is its first frame, after it its last.
    A snippet covers the frames that appear during it. One that would cover none is left out.
    After a pause, everything starts afresh, as if a new video began.
    """

    def __init__(self, sampling: Sampling, start: int = 0, end: int | None = None) -> None:
        self._sampling, self._start, self._end = sampling, start, end
        self._shown: deque[tuple[int, Frame]] = deque()  # by tick; only what may still be picked
        self._number, self._start_frame, self._seconds = -1, 0, list[float]()
        self._first_index, self._first_seconds = 0, 0.0
        self.finished = False

    def add(self, frame: Frame) -> Iterator[Snippet]:
        fps, length = self._sampling.fps, self._sampling.length
        if frame.paused_at is not None:
            yield from self.close(frame.paused_at)
            self._number, self._first_index, self._first_seconds = -1, frame.index, frame.seconds
            self._shown.clear()
        index, seconds = frame.index - self._first_index, frame.seconds - self._first_seconds
        tick = math.floor((seconds + _ROUNDING) * fps) if fps else index
        due = self._sampling.first_tick(index, seconds)
        if tick // length != self._number:
            yield from self.close(frame.seconds)
            self._number, self._start_frame = tick // length, frame.index
            self.finished = self._end is not None and frame.index >= self._end
        self._seconds.append(frame.seconds)
        if self._shown and self._shown[-1][0] == due:
            self._shown.pop()
        self._shown.append((due, frame))
        earliest = self._number * length + min(0, self._sampling.picks[0])
        while len(self._shown) > 1 and self._shown[1][0] <= earliest:
            self._shown.popleft()

    def close(self, end_seconds: float) -> Iterator[Snippet]:
        """End the snippet in progress."""
        seconds, self._seconds = self._seconds, []
        if seconds and not self.finished and self._start_frame >= self._start:
            first = self._number * self._sampling.length
            picked = [self._at(first + pick) for pick in self._sampling.picks]
            if any(frame.stands_in for frame in picked):
                raise UndecodedError
            yield Snippet(self._number, self._start_frame, seconds, end_seconds, picked)

    def _at(self, tick: int) -> Frame:
        for shown_from, frame in reversed(self._shown):
            if shown_from <= tick:
                return frame
        if self._start > 0:
            raise MissingHistoryError
        return self._shown[0][1]

"""Splitting a long video so that its stretches can be read apart.

A seek is never trusted. Neighbouring spans both decode a seam of frames and sum up their numbers, times and pixels.
The first span is read from frame 0, so if every seam agrees, every span saw what a reading in order would have.
"""

import bisect
import zlib
from dataclasses import dataclass

import numpy as np

from framesift.video.pictures import Frame
from framesift.video.reader import EntryPoint, Video
from framesift.video.sampling import Sampling

_SEEKABLE = ("mov", "matroska", "mpegts", "dhav", "flv")
_SEAM_FRAMES = 32  # more than any codec's reach in references or reordering


@dataclass(frozen=True)
class Span:
    start: int = 0
    end: int | None = None
    seam_frames: int = 0
    entry: EntryPoint | None = None
    end_byte: int | None = None  # Each span sums up the file's bytes from its keyframe to the next span's.

    @property
    def start_byte(self) -> int:
        return self.entry.position if self.entry else 0

    @property
    def whole(self) -> bool:
        return self.start == 0 and self.end is None


def count_spans(video: Video, span_seconds: float) -> int:
    return max(1, round(video.stated_seconds / span_seconds)) if video.format in _SEEKABLE else 1


def split(video: Video, count: int, samplings: list[Sampling]) -> list[Span]:
    """About `count` spans of equal length."""
    keyframes, frames = video.entry_points()
    seam = _SEAM_FRAMES + max(sampling.lead_frames(1 / video.clock.step_seconds) for sampling in samplings)
    lead = seam + _SEAM_FRAMES // 2  # a keyframe can be shown some frames later than it is stored
    numbers = [keyframe.packets_before for keyframe in keyframes]
    entries: dict[int, EntryPoint | None] = {0: None}
    for share in range(1, count):
        before = bisect.bisect_right(numbers, frames * share // count - lead) - 1
        if before >= 0 and numbers[before] > 0:
            entries[numbers[before] + lead] = keyframes[before]
    positions = [entry.position for entry in entries.values() if entry]
    if positions != sorted(positions):
        return [Span()]
    ends = zip([*list(entries)[1:], None], [*positions, None], strict=True)
    return [
        Span(start, end, seam, entry, byte) for (start, entry), (end, byte) in zip(entries.items(), ends, strict=True)
    ]


class Seam:
    """A checksum over the frames that lead up to a cut, the first frame after it included."""

    def __init__(self, cut: int | None, length: int) -> None:
        self.frames = range(cut - length, cut + 1) if cut else range(0)
        self.checksum = 0

    def add(self, frame: Frame) -> None:
        if frame.index in self.frames:
            self.checksum = zlib.crc32(repr((frame.index, frame.seconds)).encode(), self.checksum)
            self.checksum = zlib.crc32(np.ascontiguousarray(frame.rgb()).data, self.checksum)

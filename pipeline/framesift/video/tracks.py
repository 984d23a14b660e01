"""Telling a file's further lenses from smaller copies of one picture."""

import io
from contextlib import suppress

import av
import numpy as np

from framesift.arrays import Floats
from framesift.errors import VideoError
from framesift.video.reader import open_video

_COPY_LEVELS = 8  # A sub-stream's first picture is, on average, closer than this to its main stream's.


def further_lenses(file: io.BufferedReader, tracks: list[int]) -> tuple[int, ...]:
    """Of `tracks`, largest first, those after the first that are no smaller copy of another."""
    lenses: dict[int, tuple[int, Floats]] = {}
    for track in tracks if len(tracks) > 1 else ():
        pixels, look = _first_look(file, track)
        if not any(pixels < more and np.abs(look - other).mean() < _COPY_LEVELS for more, other in lenses.values()):
            lenses[track] = pixels, look
    return tuple(sorted(list(lenses)[1:]))


def _first_look(file: io.BufferedReader, track: int) -> tuple[int, Floats]:
    with suppress(VideoError, av.FFmpegError), open_video(file, track=track) as video:
        frame = next(video.frames())
        return video.size[0] * video.size[1], frame.display.grey(frame.decoded, (16, 12)).astype(float)
    return 0, np.array(np.inf)  # It is like no other, so it gets an id, under which its failure is reported.

"""Stretches of footage as one MP4 that plays anywhere: H.264 in 4:2:0, whatever the source's codec."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np

from framesift.files import Location
from framesift.reviewing.footage import ExpiredError, Stretch, frames_from, source_of
from framesift.video.pictures import Frame

_TIME_BASE = Fraction(1, 90_000)
_BT_601 = 6  # The conversion from RGB uses it, and players would guess BT.709 for large pictures.


class Quality(NamedTuple):
    long_side: int | None
    codec: dict[str, str]
    flags: str


PREVIEW = Quality(480, {"preset": "veryfast", "crf": "26"}, "")
FULL = Quality(None, {"preset": "veryfast", "crf": "18"}, "+faststart")  # This needs a path, and no file object.
STREAM = Quality(
    1280,
    {"preset": "ultrafast", "tune": "zerolatency", "crf": "25", "g": "15"},
    "frag_keyframe+empty_moov+default_base_moof",
)


def fitted_size(frame: Frame, long_side: int | None) -> tuple[int, int]:
    """With even sides, as H.264 wants."""
    size = frame.display.size(frame.decoded)
    width, height = (max(2, round(side * min(1, (long_side or max(size)) / max(size)) / 2) * 2) for side in size)
    return width, height


def write_mp4(stretches: Sequence[Stretch], unpacked: Location, target: Any, quality: Quality) -> Iterator[None]:
    """It yields after each frame, so that a server can pass on what has been written."""
    with ExitStack() as stack:
        stream: Any = None
        for frame, seconds in _frames(stretches, unpacked):
            if stream is None:
                container = stack.enter_context(
                    av.open(target, "w", "mp4", {"movflags": quality.flags} if quality.flags else {})
                )
                stream = container.add_stream("libx264", round(stretches[0].row.fps or 30) or 1, dict(quality.codec))
                stream.width, stream.height = size = fitted_size(frame, quality.long_side)
                stream.codec_context.time_base, stream.codec_context.colorspace, tick = _TIME_BASE, _BT_601, -1
            pixels = np.ascontiguousarray(frame.display.rgb(frame.decoded, size))
            picture, tick = av.VideoFrame.from_ndarray(pixels, "rgb24"), max(tick + 1, round(seconds / _TIME_BASE))
            picture.pts, picture.time_base = tick, _TIME_BASE
            container.mux(stream.encode(picture))
            yield
        container.mux(stream.encode(None))


def _frames(stretches: Sequence[Stretch], unpacked: Location) -> Iterator[tuple[Frame, float]]:
    """Each with its time in the clip. What has expired is found before the first frame."""
    for stretch in (each for each in stretches if each.needed):
        source_of(stretch.row, unpacked)
    elapsed = 0.0
    for stretch in stretches:
        with (
            suppress(*[] if stretch.needed else [ExpiredError]),
            frames_from(stretch.row, stretch.start_seconds, unpacked) as frames,
        ):
            first = next(frames)
            yield first, elapsed
            for frame in frames:
                if frame.seconds >= stretch.end_seconds - 1e-6:
                    break
                yield frame, elapsed + frame.seconds - first.seconds
            elapsed += max(0, stretch.end_seconds - first.seconds)

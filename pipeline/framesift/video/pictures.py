"""From a decoded frame to what a player would show: upright RGB with square pixels."""

import struct
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from framesift.arrays import Pixels
from framesift.errors import VideoError

MAX_PIXELS = 8192 * 4352
MAX_ASPECT = 32
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_ASPECT * min(width, height):
        raise VideoError(f"its frames are {width}x{height}; the limits are 8K and a shape of {MAX_ASPECT} to 1")


class Display:
    """How one stream is meant to be shown."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction) -> None:
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        right, down = (c, b) if self._transposed else (a, d)
        self._flips = np.s_[:: -1 if down < 0 else 1, :: -1 if right < 0 else 1]
        self._pixel_aspect = pixel_aspect
        self._reformatter, self._grey_reformatter = VideoReformatter(), VideoReformatter()

    def size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width, height = round(frame.width * self._pixel_aspect), frame.height
        return (height, width) if self._transposed else (width, height)

    def rgb(self, frame: av.VideoFrame, size: tuple[int, int]) -> Pixels:
        check_size(*size)
        width, height = reversed(size) if self._transposed else size
        hdr = frame.color_trc in _HDR
        converted = self._reformatter.reformat(
            frame,
            width,
            height,
            "rgb24",
            dst_color_trc=ColorTrc.BT709 if hdr else None,
            dst_color_primaries=ColorPrimaries.BT709 if hdr else None,
            threads=1,
        )
        return self._upright(converted)

    def grey(self, frame: av.VideoFrame, size: tuple[int, int]) -> Pixels:
        width, height = reversed(size) if self._transposed else size
        return self._upright(
            self._grey_reformatter.reformat(frame, width, height, "gray", interpolation="AREA", threads=1)
        )

    def _upright(self, converted: av.VideoFrame) -> Pixels:
        pixels: Pixels = converted.to_ndarray()  # type: ignore[assignment]
        return (pixels.swapaxes(0, 1) if self._transposed else pixels)[self._flips]


@dataclass(slots=True)
class Frame:
    """A frame in display order. It becomes RGB only if somebody asks, and then once."""

    index: int
    seconds: float
    decoded: av.VideoFrame
    display: Display
    paused_at: float | None = None  # If a pause lies before this frame, when it began.
    stands_in: bool = False  # The frame was not decoded, and the picture is another's.
    pixels: Pixels | None = field(default=None, repr=False)

    def rgb(self, size: tuple[int, int] | None = None) -> Pixels:
        """(height, width, 3) pixels, at the frame's own size unless a (width, height) is given."""
        if self.pixels is None:
            self.pixels = self.display.rgb(self.decoded, self.display.size(self.decoded))
        if size is None or size == (self.pixels.shape[1], self.pixels.shape[0]):
            return self.pixels
        return self.display.rgb(self.decoded, size)

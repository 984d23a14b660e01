"""Numbered pictures, read as a video."""

import bisect
import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

import av
from PIL import Image

from framesift.errors import VideoError
from framesift.video.clock import Clock
from framesift.video.pictures import Display, Frame, check_size

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM")


class PictureSequence:
    """`file` has the pictures' bytes one after another. Each picture has a place in time, counted in frames."""

    recorded_at = None

    def __init__(
        self,
        file: io.BufferedReader,
        pictures: Sequence[tuple[int, int]],  # Each one's place and size.
        fps: float,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        self._file, self._pictures, self._fps, self._tick = file, pictures, fps, tick
        self._offsets = [0, *itertools.accumulate(size for _, size in pictures)]
        self.clock = Clock(1 / Fraction(fps).limit_denominator(), 1 / fps, origin=0)
        self.clock.foresee([0, 1])
        self.size = (0, 0)
        self.damage: str | None = None

    def frames(self, from_seconds: float = 0) -> Iterator[Frame]:
        first = max(0, bisect.bisect_right(self._pictures, from_seconds * self._fps, key=lambda each: each[0]) - 1)
        index, display = first, None
        for number, (place, _) in enumerate(self._pictures[first:], first):
            if not (decoded := self._decoded(number)):
                self.damage = self.damage or f"picture {number + 1} of {len(self._pictures)} cannot be read"
                continue
            if display is None:
                display, self.size = Display(decoded, Fraction(1)), (decoded.width, decoded.height)
                self.clock.origin = 0 if first else place
            seconds = self.clock.seconds(place, 1)
            yield Frame(index, seconds, decoded, display, self.clock.paused_at)
            index += 1
        if display is None:
            raise VideoError("none of its pictures can be read")

    def _decoded(self, number: int) -> av.VideoFrame | None:
        self._tick()
        self._file.seek(self._offsets[number])
        data = self._file.read(self._pictures[number][1])
        try:
            with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
                check_size(*image.size)
                eight_bits = image.point(lambda level: level / 257) if image.mode.startswith("I") else image
                picture: av.VideoFrame = av.VideoFrame.from_image(eight_bits.convert("RGB"))  # type: ignore[no-untyped-call]
                return picture
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return None

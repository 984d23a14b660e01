"""Parts of a picture, as fractions of its width and height, so that they hold at any size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from framesift.arrays import Flags


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def slices(self, height: int, width: int) -> tuple[slice, slice]:
        """Its rows and columns. It holds at least one pixel."""
        top, left = min(round(self.top * height), height - 1), min(round(self.left * width), width - 1)
        return slice(top, max(top + 1, round(self.bottom * height))), slice(
            left, max(left + 1, round(self.right * width))
        )


WHOLE = Box(0, 0, 1, 1)


@dataclass(frozen=True)
class Areas:
    """What counts in one camera's picture: the watched areas, or all of it, less the ignored ones."""

    watch: tuple[Box, ...] = ()
    ignore: tuple[Box, ...] = ()

    @classmethod
    def of(cls, watch: Iterable[Sequence[float]], ignore: Iterable[Sequence[float]]) -> Self:
        return cls(tuple(Box(*each) for each in watch), tuple(Box(*each) for each in ignore))

    def __bool__(self) -> bool:
        return bool(self.watch or self.ignore)

    def mask(self, height: int, width: int) -> Flags:
        counts = np.full((height, width), not self.watch)
        for boxes, value in ((self.watch, True), (self.ignore, False)):
            for box in boxes:
                counts[box.slices(height, width)] = value
        return counts

"""An encoder: each snippet's middle frame, shrunk to a few pixels."""

from pathlib import Path

from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from framesift.encoders import EncoderSpec
from framesift.encoders.network import Geometry, Network


class Thumbnail(EncoderSpec):
    side: PositiveInt = 4
    """The thumbnail's side in pixels. `--set thumbnail.side=8` changes it."""

    def picks(self, snippet_frames: int) -> tuple[int, ...]:
        return (snippet_frames // 2,)

    def load(self, weights: Path | None) -> Network:
        return Shrink(self.side, self.crops)


class Shrink(Network):
    def __init__(self, side: int, crops: int) -> None:
        geometry = Geometry(size=56, short_side=64, crops=crops, interpolation="bilinear")
        super().__init__(geometry, mean=[0.5] * 3, std=[0.5] * 3)
        self.side = side

    def forward(self, batch: Tensor) -> dict[str, Tensor]:
        """`batch` is (inputs, picked frames, 3, size, size), normalised and on the device."""
        return {"embedding": functional.adaptive_avg_pool2d(batch[:, 0], self.side).flatten(1)}

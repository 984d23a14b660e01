"""TimeSformer, through transformers: 8 frames spread over a window that ends with the snippet."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from framesift.encoders import weights
from framesift.encoders.spec import EncoderSpec

if TYPE_CHECKING:
    from framesift.encoders.network import Network

FRAMES = 8
_REPOSITORY = "facebook/timesformer-base-finetuned-k400"


class TimesformerSpec(EncoderSpec):
    notice = "TimeSformer's published weights are licensed CC-BY-NC 4.0: non-commercial use only"

    window: Annotated[int, Field(ge=FRAMES, le=256)] = 32
    """The 8 frames are spread evenly over this many, and end with the snippet's last."""

    def origin(self) -> str:
        return f"https://huggingface.co/{_REPOSITORY} (the folder with config.json)"

    def picks(self, snippet_frames: int) -> tuple[int, ...]:
        return tuple(snippet_frames - 1 - steps * self.window // FRAMES for steps in reversed(range(FRAMES)))

    def download(self) -> Path:
        config = weights.from_hub(_REPOSITORY, "config.json")
        return weights.from_hub(_REPOSITORY, "model.safetensors", "pytorch_model.bin", beside=config).parent

    def load(self, weights: Path) -> "Network":
        from framesift.encoders.timesformer.network import TimesformerNetwork

        return TimesformerNetwork(self.crops, weights)

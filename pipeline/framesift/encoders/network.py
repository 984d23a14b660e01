"""What every network shares: uint8 frames are resized, cropped and normalised on its own device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import resize

from framesift.encoders.onednn import has_bfloat16, prefer_onednn


@dataclass(frozen=True)
class Geometry:
    size: int
    short_side: int | None  # None squeezes the whole frame into the square
    crops: int
    interpolation: str

    def views(self, frames: Tensor) -> Tensor:
        """(..., 3, height, width) to (crops, ..., 3, size, size)."""
        target = [self.short_side] if self.short_side else [self.size, self.size]
        # Antialiased, as PIL's resize is: CLIP's features move by several percent without it.
        frames = resize(frames, target, InterpolationMode(self.interpolation), antialias=True)
        bottom, right = (side - self.size for side in frames.shape[-2:])
        corners = [(round(bottom / 2), round(right / 2)), (0, 0), (0, right), (bottom, 0), (bottom, right)]
        views = torch.stack([frames[..., y : y + self.size, x : x + self.size] for y, x in corners[: self.crops]])
        return torch.cat([views, views.flip(-1)]) if self.crops == 10 else views


class Network(nn.Module):
    """`forward` maps a batch of prepared inputs to columns of the features table."""

    cpu_batch = 8
    gpu_megabytes_per_input = 128  # An estimate will do, since a batch that does not fit is halved.
    precision = "float32"
    scale: Tensor
    shift: Tensor

    def __init__(self, geometry: Geometry, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.geometry = geometry
        deviation = torch.tensor(std).view(3, 1, 1)
        self.register_buffer("scale", 1 / (255 * deviation), persistent=False)
        self.register_buffer("shift", -torch.tensor(mean).view(3, 1, 1) / deviation, persistent=False)

    def placed(self, device: torch.device, full_precision: bool = False) -> Self:
        """Ready to run on the device, at the fastest precision that keeps its features."""
        self.to(device).eval().requires_grad_(False)
        if device.type == "cuda" and not full_precision:
            self.half().precision = "float16"
        elif has_bfloat16(device) and not full_precision and self.use_bfloat16():
            self.precision = "mixed bfloat16"
        return self

    def use_bfloat16(self) -> bool:
        """Move the layers that bear it to bfloat16 on the CPU, and say whether there were any."""
        return False

    def describe(self) -> str:
        device = self.scale.device
        return f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else 'CPU'}, {self.precision}"

    def batch_size(self) -> int:
        if self.scale.device.type != "cuda":
            return self.cpu_batch
        share = torch.cuda.get_device_properties(self.scale.device).total_memory // 4  # three encoders may share it
        return min(256, 1 << max(1, (share >> 20) // self.gpu_megabytes_per_input).bit_length() - 1)

    @torch.inference_mode()
    def encode(self, batch: Tensor) -> dict[str, Tensor]:
        with prefer_onednn(batch.device):
            return {name: values.float() for name, values in self(batch).items()}

    def prepare(self, clips: Tensor) -> Tensor:
        """uint8 (snippets, frames, height, width, 3) to (snippets * crops, frames, 3, size, size)."""
        frames = clips.to(self.scale.device, non_blocking=True).flatten(0, 1).permute(0, 3, 1, 2)
        views = self.geometry.views(frames).unflatten(1, clips.shape[:2]).transpose(0, 1).flatten(0, 1)
        return torch.addcmul(self.shift, views.to(self.scale.dtype), self.scale)

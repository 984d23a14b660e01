"""Inception I3D (Carreira and Zisserman, 2017), built from the shapes in `rgb_imagenet.pt`."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from framesift.encoders.network import Geometry, Network

State = dict[str, Tensor]
_BATCH_NORM_EPS = 1e-3  # TensorFlow's, not torch's


class I3DNetwork(Network):
    cpu_batch = 1

    def __init__(self, crops: int, weights: Path) -> None:
        super().__init__(Geometry(224, 256, crops, "bilinear"), mean=[0.5] * 3, std=[0.5] * 3)
        state = torch.load(weights, map_location="cpu", weights_only=True)
        self.layers = nn.Sequential(
            _Unit(state, "Conv3d_1a_7x7", stride=2),
            _Pool((1, 3, 3), (1, 2, 2)),
            _Unit(state, "Conv3d_2b_1x1"),
            _Unit(state, "Conv3d_2c_3x3"),
            _Pool((1, 3, 3), (1, 2, 2)),
            *(_Mixed(state, f"Mixed_3{letter}") for letter in "bc"),
            _Pool((3, 3, 3), (2, 2, 2)),
            *(_Mixed(state, f"Mixed_4{letter}") for letter in "bcdef"),
            _Pool((2, 2, 2), (2, 2, 2)),
            *(_Mixed(state, f"Mixed_5{letter}") for letter in "bc"),
        )

    def use_bfloat16(self) -> bool:
        self.layers.bfloat16()
        return True

    def forward(self, batch: Tensor) -> dict[str, Tensor]:
        volumes = batch.transpose(1, 2).to(next(self.parameters()).dtype, memory_format=torch.channels_last_3d)
        return {"embedding": self.layers(volumes).mean((2, 3, 4), dtype=torch.float32)}


def _same_padding(volume: Tensor, kernel: Sequence[int], stride: Sequence[int]) -> tuple[Tensor, list[int]]:
    """TensorFlow's SAME, the odd element at the end: the volume with that element, and the even rest."""
    totals = [max(k - (size % s or s), 0) for size, k, s in zip(volume.shape[2:], kernel, stride, strict=True)]
    odd = [amount for total in reversed(totals) for amount in (0, total % 2)]
    return functional.pad(volume, odd) if any(odd) else volume, [total // 2 for total in totals]


class _Unit(nn.Module):
    """Convolution and ReLU, with the batch norm between them folded into the weights."""

    def __init__(self, state: State, name: str, stride: int = 1) -> None:
        super().__init__()
        gain = state[f"{name}.bn.weight"] / torch.sqrt(state[f"{name}.bn.running_var"] + _BATCH_NORM_EPS)
        weight = state[f"{name}.conv3d.weight"] * gain.view(-1, 1, 1, 1, 1)
        self.weight = nn.Parameter(weight.contiguous(memory_format=torch.channels_last_3d))
        self.bias = nn.Parameter(state[f"{name}.bn.bias"] - state[f"{name}.bn.running_mean"] * gain)
        self.stride = (stride,) * 3

    def forward(self, volume: Tensor) -> Tensor:
        volume, padding = _same_padding(volume, self.weight.shape[2:], self.stride)
        return functional.conv3d(volume, self.weight, self.bias, self.stride, padding).relu_()


class _Pool(nn.Module):
    def __init__(self, kernel: tuple[int, int, int], stride: tuple[int, int, int]) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride

    def forward(self, volume: Tensor) -> Tensor:
        volume, padding = _same_padding(volume, self.kernel, self.stride)  # zeros are safe after a ReLU
        return functional.max_pool3d(volume, self.kernel, self.stride, padding)


class _Mixed(nn.Module):
    def __init__(self, state: State, name: str) -> None:
        super().__init__()
        b0, b1a, b1b, b2a, b2b, b3b = (
            _Unit(state, f"{name}.{unit}") for unit in ("b0", "b1a", "b1b", "b2a", "b2b", "b3b")
        )
        self.branches = nn.ModuleList(
            [b0, nn.Sequential(b1a, b1b), nn.Sequential(b2a, b2b), nn.Sequential(_Pool((3, 3, 3), (1, 1, 1)), b3b)]
        )

    def forward(self, volume: Tensor) -> Tensor:
        return torch.cat([branch(volume) for branch in self.branches], dim=1)

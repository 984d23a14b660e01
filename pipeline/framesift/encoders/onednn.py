"""On x86, torch gives linear layers and small convolutions to MKL, which runs at half oneDNN's speed on AMD's cores."""

import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MIN_ROWS = 64  # below this, laying the weights out costs more than it saves


def prefer_onednn(device: torch.device) -> AbstractContextManager[Any]:
    helps = device.type == "cpu" and platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
    return _OneDnn() if helps else nullcontext()


class _OneDnn(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_REPLACEMENTS.get(func) or func)(*args, **kwargs or {})


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if rows.numel() < _MIN_ROWS * rows.shape[-1]:
        return functional.linear(rows, weight, bias)
    picture = rows.reshape(1, -1, 1, rows.shape[-1]).permute(0, 3, 1, 2)
    product = _convolution(picture, weight[:, :, None, None], bias, (1, 1), (0, 0))
    return product.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)


def _convolution(
    inputs: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int], padding: Sequence[int]
) -> Tensor:
    return torch.mkldnn_convolution(inputs, weight, bias, padding, stride, [1] * len(stride), groups=1)


_REPLACEMENTS: dict[Any, Callable[..., Tensor]] = {functional.linear: _linear, functional.conv3d: _convolution}

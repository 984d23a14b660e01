"""On x86, torch gives linear layers to MKL, which runs at half speed on AMD processors. Convolutions go to oneDNN."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MIN_ROWS = 64  # below this, laying the weights out costs more than it saves


def fast_linear_layers(device: torch.device) -> AbstractContextManager[Any]:
    helps = device.type == "cpu" and platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()
    return _LinearAsConvolution() if helps else nullcontext()


class _LinearAsConvolution(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_linear if func is functional.linear else func)(*args, **kwargs or {})


def _linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if rows.numel() < _MIN_ROWS * rows.shape[-1]:
        return functional.linear(rows, weight, bias)
    picture = rows.reshape(1, -1, 1, rows.shape[-1]).permute(0, 3, 1, 2)
    product = functional.conv2d(picture, weight[:, :, None, None], bias)
    return product.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)

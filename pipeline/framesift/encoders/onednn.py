"""Faster linear layers and convolutions on x86, for any torch module.

torch gives them to MKL, which runs at half oneDNN's speed on AMD's cores. Where the CPU has bfloat16 instructions, a
network may also ask for its products in bfloat16. Sums, norms and the residual stream stay in float32: with everything
in bfloat16, CLIP's features keep a cosine of only 0.99.
"""

import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_MIN_ROWS = 64  # With fewer rows, laying the weights out costs more than it saves.
_TYPICAL_ROWS = 1024


def _applies(device: torch.device) -> bool:
    return device.type == "cpu" and platform.machine() == "x86_64" and torch.backends.mkldnn.is_available()


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. oneDNN would emulate it on other CPUs, more slowly than float32."""
    return _applies(device) and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def prefer_onednn(device: torch.device) -> AbstractContextManager[Any]:
    return _OneDnn() if _applies(device) else nullcontext()


def fastest_products(device: torch.device) -> AbstractContextManager[Any]:
    """For a model that has no bfloat16 layers of its own."""
    return torch.autocast("cpu", torch.bfloat16) if has_bfloat16(device) else prefer_onednn(device)


class BFloat16Linear(nn.Module):
    """A linear layer whose weights are laid out for oneDNN once. Its output is bfloat16, and its input may be."""

    def __init__(self, weight: Tensor, bias: Tensor | None, silu: bool = False) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.detach().bfloat16(), _TYPICAL_ROWS)
        self._bias = None if bias is None else bias.detach().bfloat16()
        self._activation = "swish" if silu else "none"

    def forward(self, rows: Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(rows.bfloat16(), self._weight, self._bias, self._activation, [], "")


def use_bfloat16_linears(module: nn.Module) -> None:
    for name, child in module.named_children():
        if type(child) is nn.Linear:
            setattr(module, name, BFloat16Linear(child.weight, child.bias))
        else:
            use_bfloat16_linears(child)


class _OneDnn(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_REPLACEMENTS.get(func) or func)(*args, **kwargs or {})


def _is_plain(values: Tensor) -> bool:
    return values.dtype == torch.float32 and values.layout == torch.strided and not values.is_nested and values.is_cpu


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not _is_plain(input) or weight.ndim != 2 or input.numel() <= _MIN_ROWS * weight.shape[1]:
        return functional.linear(input, weight, bias)
    picture = input.reshape(1, -1, 1, input.shape[-1]).permute(0, 3, 1, 2)
    product = torch.mkldnn_convolution(picture, weight[:, :, None, None], bias, (0, 0), (1, 1), (1, 1), 1)
    return product.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)


def _conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: str | int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    if not _is_plain(input) or isinstance(padding, str) or input.ndim != 5 or not input.numel():
        return functional.conv3d(input, weight, bias, stride, padding, dilation, groups)
    sizes = ([each] * 3 if isinstance(each, int) else each for each in (padding, stride, dilation))
    return torch.mkldnn_convolution(input, weight, bias, *sizes, groups)  # type: ignore[call-arg, arg-type]


_REPLACEMENTS: dict[Any, Callable[..., Tensor]] = {functional.linear: _linear, functional.conv3d: _conv3d}

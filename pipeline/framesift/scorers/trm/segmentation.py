"""The event segmentation module: cut a video where its features change unusually fast."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from framesift.scorers.trm.settings import PIECE_SNIPPETS

_MAD_MULTIPLE = 3
_EPSILON = 1e-6


@torch.no_grad()
def segment(snippets: Tensor, mask: Tensor, window: int) -> Tensor:
    """For each of (videos, snippets), the number of the event that it belongs to."""
    if snippets.shape[1] < 2:
        return torch.zeros_like(mask, dtype=torch.long)
    steps = mask[:, 1:]
    smooth = blurred(_divergence(snippets), steps, 1)
    ratio = smooth / (_weighted_mean(smooth, steps, torch.ones(window, device=snippets.device)) + _EPSILON)
    ratio = ratio.masked_fill(~steps, torch.nan)
    median = ratio.nanquantile(0.5, dim=1, keepdim=True)
    deviation = (ratio - median).abs().nanquantile(0.5, dim=1, keepdim=True)
    high = ratio > median + (_MAD_MULTIPLE * deviation).clamp(min=_EPSILON)
    return functional.pad(_peaks(ratio, high).cumsum(dim=1), (1, 0))


def event_means(values: Tensor, events: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each event's weighted mean of (videos, snippets, width) values, and which events exist."""
    count = int(events.max()) + 1
    membership = functional.one_hot(events, count).transpose(1, 2) * weights[:, None]
    totals = membership.sum(dim=-1, keepdim=True)
    return membership @ values / totals.clamp(min=1e-30), totals[..., 0] > 0


def _divergence(snippets: Tensor) -> Tensor:
    pieces = []
    neighbours = (each.split(PIECE_SNIPPETS, dim=1) for each in (snippets[:, :-1], snippets[:, 1:]))
    for before, after in zip(*neighbours, strict=True):
        # Half the squared distance of unit vectors is 1 - cos, and is exactly 0 for a frozen picture.
        turn = (functional.normalize(after, dim=-1) - functional.normalize(before, dim=-1)).square().sum(dim=-1) / 2
        pieces.append((after - before).square().sum(dim=-1) + turn)
    return torch.cat(pieces, dim=1)


def blurred(values: Tensor, mask: Tensor, deviation: float) -> Tensor:
    reach = math.ceil(4 * deviation)
    offsets = torch.arange(-reach, reach + 1, device=values.device)
    return _weighted_mean(values, mask, torch.exp(-0.5 * (offsets / deviation) ** 2))


def _weighted_mean(values: Tensor, mask: Tensor, kernel: Tensor) -> Tensor:
    """Centred, over the part of the kernel that lies inside the video."""

    def convolve(signal: Tensor) -> Tensor:
        padded = functional.pad(signal, (len(kernel) // 2, (len(kernel) - 1) // 2))
        return (padded.unfold(1, len(kernel), 1) * kernel).sum(dim=-1)

    return convolve(values * mask) / convolve(mask.float()).clamp(min=_EPSILON)


def _peaks(values: Tensor, high: Tensor) -> Tensor:
    """Of each run of high values, the first that is its largest."""
    run = (~high).cumsum(dim=1)
    values = values.masked_fill(~high, -torch.inf)
    room = (len(values), values.shape[1] + 1)
    largest = values.new_full(room, -torch.inf).scatter_reduce(1, run, values, "amax").gather(1, run)
    place = torch.arange(values.shape[1], device=values.device).expand_as(run)
    candidates = place.masked_fill(~high | (values < largest), room[1])
    return place == run.new_full(room, room[1]).scatter_reduce(1, run, candidates, "amin").gather(1, run)

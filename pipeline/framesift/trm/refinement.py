"""The temporal refinement module: self-attention with a class token and a learned bias towards neighbours."""

import torch
from torch import Tensor, nn

from framesift.trm.settings import TrmSettings

_ATTENTION_ELEMENTS = 1 << 23  # held at once; queries go in chunks, which changes no result


def position_encoding(distance: Tensor, gamma: Tensor, beta: Tensor, alpha: float) -> Tensor:
    # The floor is far below what float32 can add to a logit, and spares the CPU its slow denormal numbers.
    return torch.exp(-(gamma * distance.abs() ** alpha - beta).abs().clamp(max=60))


class Refinement(nn.Module):
    def __init__(self, width: int, settings: TrmSettings) -> None:
        super().__init__()
        self.settings = settings
        self.token = nn.Parameter(0.02 * torch.randn(1, int(settings.class_token), width))
        self.gamma = nn.Parameter(torch.tensor(float(settings.gamma)))
        self.beta = nn.Parameter(torch.tensor(float(settings.beta)))
        self.query_key_value = nn.Linear(width, 3 * settings.attention_width)
        self.project = nn.Linear(settings.attention_width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, snippets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The refined snippets; and, given a class token, its output and its attention to each snippet."""
        lead = self.token.shape[1]
        tokens = torch.cat([self.token.expand(len(snippets), -1, -1), snippets], dim=1)
        hidden = ~nn.functional.pad(mask, (lead, 0), value=True)[:, None, None]
        query, key, value = (
            self.query_key_value(tokens).unflatten(-1, (3, self.settings.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        length = tokens.shape[1]
        step = max(1, _ATTENTION_ELEMENTS // (length * self.settings.heads))
        # Only gradients need a token again once it is refined, and a long video's take hundreds of megabytes.
        refined, token_attention = torch.empty_like(tokens) if torch.is_grad_enabled() else tokens, None
        bias = self._bias_by_offset(length)
        for first in range(0, length, step):
            rows = slice(first, min(first + step, length))
            logits = query[:, :, rows] / self.settings.attention_width**0.5 @ key.transpose(-1, -2)
            if self.settings.position_encoding:
                pairs = bias.unfold(0, length, 1)[length - rows.stop : length - first].flip(0)
                logits[..., max(0, lead - first) :, lead:] += pairs[max(0, lead - first) :, lead:]
            attention = logits.masked_fill_(hidden, -torch.inf).softmax(dim=-1)
            if lead and not first:
                token_attention = attention[:, :, 0, 1:].mean(dim=1)
            context = (attention @ value).transpose(1, 2).flatten(2)
            refined[:, rows] = self.norm(tokens[:, rows] + self.settings.refinement_scale * self.project(context))
        return refined[:, lead:], refined[:, 0] if lead else None, token_attention

    def _bias_by_offset(self, length: int) -> Tensor:
        """The encoding depends on j - i alone, so each row of the matrix is a window on this one vector."""
        offsets = torch.arange(1 - length, length, device=self.gamma.device, dtype=self.gamma.dtype)
        return position_encoding(offsets, self.gamma, self.beta, self.settings.alpha)

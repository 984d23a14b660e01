"""The temporal refinement module: self-attention with a class token and a learned bias towards neighbours."""

import torch
from torch import Tensor, nn

from framesift.scorers.trm.settings import PIECE_SNIPPETS, TrmSettings

_ATTENTION_ELEMENTS = 1 << 22  # held at once; queries go in chunks, which changes no result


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
        """The refined snippets; and, given a class token, its output and its attention to each snippet.

        Without gradients the snippets are refined in place, since a long video's take hundreds of megabytes.
        """
        token, lead = self.token.expand(len(snippets), -1, -1), self.token.shape[1]
        projected = torch.cat([self.query_key_value(token), self.query_key_value(snippets)], dim=1)
        context, token_attention = self._attend(projected, mask)
        refined = torch.empty_like(snippets) if torch.is_grad_enabled() else snippets
        for first in range(0, snippets.shape[1], PIECE_SNIPPETS):
            rows = slice(first, first + PIECE_SNIPPETS)
            refined[:, rows] = self._add(snippets[:, rows], context[:, lead:][:, rows])
        return refined, self._add(token[:, 0], context[:, 0]) if lead else None, token_attention

    def _attend(self, projected: Tensor, mask: Tensor) -> tuple[Tensor, Tensor | None]:
        """What each token gathers from the others, and the class token's attention."""
        lead, length = self.token.shape[1], projected.shape[1]
        hidden = ~nn.functional.pad(mask, (lead, 0), value=True)[:, None, None]
        query, key, value = projected.unflatten(-1, (3, self.settings.heads, -1)).permute(2, 0, 3, 1, 4)
        step = max(1, _ATTENTION_ELEMENTS // (length * self.settings.heads))
        context, token_attention, bias = torch.empty_like(value), None, self._bias_by_offset(length)
        for first in range(0, length, step):
            rows = slice(first, min(first + step, length))
            logits = query[:, :, rows] / self.settings.attention_width**0.5 @ key.transpose(-1, -2)
            if self.settings.position_encoding:
                pairs = bias.unfold(0, length, 1)[length - rows.stop : length - first].flip(0)
                logits[..., max(0, lead - first) :, lead:] += pairs[max(0, lead - first) :, lead:]
            attention = logits.masked_fill_(hidden, -torch.inf).softmax(dim=-1)
            if lead and not first:
                token_attention = attention[:, :, 0, 1:].mean(dim=1)
            context[:, :, rows] = attention @ value
        return context.transpose(1, 2).flatten(2), token_attention

    def _add(self, tokens: Tensor, context: Tensor) -> Tensor:
        refined: Tensor = self.norm(tokens + self.settings.refinement_scale * self.project(context))
        return refined

    def _bias_by_offset(self, length: int) -> Tensor:
        """The encoding depends on j - i alone, so each row of the matrix is a window on this one vector."""
        offsets = torch.arange(1 - length, length, device=self.gamma.device, dtype=self.gamma.dtype)
        return position_encoding(offsets, self.gamma, self.beta, self.settings.alpha)

"""Adapters and cross-attention that add TimeSformer's view of the motion to a CLIP embedding."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from framesift.scorers.trace.settings import FusionSettings

_WIDTH = 512
_HEADS = 8
_CONTRAST_TEMPERATURE = 0.07


class Fusion(nn.Module):
    """The gate starts at 0, so that an untrained model leaves CLIP's match with text exactly as it is."""

    def __init__(self, clip_width: int, token_width: int, settings: FusionSettings) -> None:
        super().__init__()
        self.variant = settings.variant
        self.visual_adapter = _adapter(clip_width, settings.dropout)
        self.temporal_adapter = _adapter(token_width, settings.dropout)
        self.attention = (
            nn.MultiheadAttention(_WIDTH, _HEADS, batch_first=True) if self.variant == "attention" else None
        )
        self.output = nn.Linear(_WIDTH * (2 if self.variant == "concat" else 1), clip_width)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, embeddings: Tensor, tokens: Tensor) -> Tensor:
        """(snippets, width) and (snippets, 8, width) to embeddings of the same scale, to be normalised."""
        query = self.visual_adapter(functional.normalize(embeddings, dim=-1))
        frames = self.temporal_adapter(functional.normalize(tokens, dim=-1))
        if self.attention:
            mixed = self.attention(query[:, None], frames, frames, need_weights=False)[0][:, 0]
        else:
            motion = frames.mean(dim=1)
            mixed = torch.cat([query, motion], dim=-1) if self.variant == "concat" else query + motion
        return torch.addcmul(embeddings, embeddings.norm(dim=-1, keepdim=True), self.gate * self.output(mixed))

    def loss(self, embeddings: Tensor, tokens: Tensor, surroundings: Tensor) -> Tensor:
        """Label-free: from one frame and the motion, tell the pooled CLIP embedding of its window from the others."""
        cosines = functional.normalize(self(embeddings, tokens), dim=-1) @ functional.normalize(surroundings, dim=-1).T
        own = torch.arange(len(cosines), device=cosines.device)
        # Contrast alone would push embeddings off CLIP's space, where the sentences are.
        drift = 1 - cosines.diagonal().mean()
        return functional.cross_entropy(cosines / _CONTRAST_TEMPERATURE, own) + drift / _CONTRAST_TEMPERATURE


def _adapter(width: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, _WIDTH),
        nn.LayerNorm(_WIDTH),
        nn.GELU(),
        nn.Dropout(dropout),
        nn.Linear(_WIDTH, _WIDTH),
        nn.LayerNorm(_WIDTH),
    )

"""The whole model, and its loss on video-level labels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from framesift.arrays import Floats, Integers
from framesift.scorers.trm.refinement import Refinement
from framesift.scorers.trm.segmentation import blurred, event_means, segment
from framesift.scorers.trm.settings import PIECE_SNIPPETS, TrmSettings


class Trm(nn.Module):
    """Inputs are (videos, snippets, width) with padding at the end, and a mask that is True on real snippets."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, settings: TrmSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.refinement = Refinement(width, settings) if settings.refinement else None
        self.video_head = nn.Linear(width, 1)
        self.snippet_head = _Head(width, settings, settings.neighbours)
        self.event_head = _Head(width, settings, 0)

    def standardise(self, mean: Tensor, mean_square: Tensor) -> None:
        """A feature that barely varied in training is not blown up: it may vary later."""
        deviation = (mean_square - mean.square()).clamp(min=0).sqrt()
        self.mean.copy_(mean)
        self.deviation.copy_(deviation.maximum(0.05 * deviation.median()).where(deviation > 1e-6 * mean.abs(), 1))

    def forward(self, features: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Each snippet's score, and the event that it belongs to. It overwrites the features, to hold them once."""
        snippets, _, _ = self._refine(features, mask)
        return self.snippet_head(snippets, mask), segment(snippets, mask, self.settings.boundary_window)

    @torch.inference_mode()
    def score(self, features: Floats) -> tuple[Floats, Integers]:
        """`forward` for one whole video, whose features it overwrites."""
        batch = torch.as_tensor(features, device=self.mean.device)[None]
        scores, events = self(batch, torch.ones(batch.shape[:2], dtype=torch.bool, device=batch.device))
        return scores[0].cpu().numpy(), events[0].cpu().numpy()

    def loss(self, features: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        """The mean over videos, so that a batch's loss is the mean of its videos' own."""
        settings = self.settings
        snippets, video, attention = self._refine(features.clone(), mask, labels)
        summary = _mean(snippets, mask) if video is None else video
        loss = self._level_loss(self.snippet_head, snippets, mask, summary, labels, settings.snippet_centre_weight)
        if video is not None:
            logits = self.video_head(video)[:, 0]
            loss = loss + settings.video_weight * functional.binary_cross_entropy_with_logits(logits, labels)
        if settings.events:
            weighted = attention is not None and settings.event_features == "attention"
            weights = (attention + 1e-12) * mask if weighted and attention is not None else mask.float()
            events, real = event_means(snippets, segment(snippets, mask, settings.boundary_window), weights)
            event_loss = self._level_loss(self.event_head, events, real, summary, labels, settings.event_centre_weight)
            loss = loss + settings.event_weight * event_loss
        return loss

    def _refine(
        self, features: Tensor, mask: Tensor, labels: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        snippets = features.sub_(self.mean).div_(self.deviation)
        if self.training and self.settings.mixing and labels is not None:
            snippets += _towards_normal(snippets, mask, labels, self.settings.mixing)
        if self.training and (share := self.settings.input_dropout):
            snippets.mul_(_kept(snippets, share)).div_(1 - share)
        return self.refinement(snippets, mask) if self.refinement else (snippets, None, None)

    def _level_loss(
        self, head: nn.Module, items: Tensor, mask: Tensor, video: Tensor, labels: Tensor, centre_weight: float
    ) -> Tensor:
        scores, counts = head(items, mask) * mask, mask.sum(dim=1, keepdim=True)
        if self.settings.pooling == "similarity":
            likeness = functional.cosine_similarity(items, video[:, None], dim=-1) / self.settings.tau
            pooled = (likeness.masked_fill(~mask, -torch.inf).softmax(dim=1) * scores).sum(dim=1)
        else:
            top = torch.arange(mask.shape[1], device=mask.device) <= counts * self.settings.top_share
            pooled = (scores.sort(dim=1, descending=True).values * top).sum(dim=1) / top.sum(dim=1)
        variance = ((scores - scores.sum(dim=1, keepdim=True) / counts).square() * mask / counts).sum(dim=1)
        centre = (variance * (1 - labels)).mean()
        return functional.binary_cross_entropy(pooled.clamp(0, 1), labels).add(centre, alpha=centre_weight)


def _kept(values: Tensor, share: float) -> Tensor:
    """Dropout's mask, from four draws in each random number. torch's own takes a third of a CPU's training time."""
    numbers = torch.empty(-(-values.numel() // 4), dtype=torch.int64, device=values.device).random_(-(2**63), None)
    return numbers.view(torch.int16)[: values.numel()].view_as(values) >= int(share * 2**16) - 2**15


def _mean(snippets: Tensor, mask: Tensor) -> Tensor:
    return (mask[:, None].to(snippets.dtype) @ snippets)[:, 0] / mask.sum(dim=1, keepdim=True)


def _towards_normal(snippets: Tensor, mask: Tensor, labels: Tensor, most: float) -> Tensor:
    """For each video, a random part of the way from its mean to that of a normal video in the batch."""
    means = _mean(snippets, mask)
    partners = torch.multinomial(1 - labels + 1e-9, len(labels), replacement=True)
    shares = most * torch.rand_like(labels) * (1 - labels[partners])
    return (shares[:, None] * (means[partners] - means))[:, None]


class _Head(nn.Module):
    def __init__(self, width: int, settings: TrmSettings, neighbours: float) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.mlp = nn.Sequential(
            *(nn.Linear(width, 512), nn.GELU(), nn.Dropout(settings.dropout)),
            *(nn.Linear(512, 300), nn.GELU(), nn.Dropout(settings.dropout)),
        )
        self.classifier = nn.Conv1d(300, 1, settings.kernel)

    def forward(self, items: Tensor, mask: Tensor) -> Tensor:
        """The convolution is causal, so each piece needs only the end of the one before."""
        earlier, logits = items.new_zeros(len(items), 300, self.classifier.kernel_size[0] - 1), []
        for piece in items.split(PIECE_SNIPPETS, dim=1):
            hidden = torch.cat([earlier, self.mlp(piece).transpose(1, 2)], dim=2)
            logits.append(self.classifier(hidden)[:, 0])
            earlier = hidden[..., piece.shape[1] :]
        joined = torch.cat(logits, dim=1).float()
        return torch.sigmoid(blurred(joined, mask, self.neighbours) if self.neighbours else joined)

"""Several models whose scores are averaged. Each leaves out other videos, so every video is both learned and tested."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit
from torch import Tensor, nn

from framesift.arrays import Floats, Integers
from framesift.scorers.trm.model import Trm
from framesift.scorers.trm.settings import TrmSettings


def compressed(features: Floats, settings: TrmSettings) -> Floats:
    """It overwrites the features, as the model does."""
    if settings.square_root:
        for row in np.array_split(features, 1 + features.size // (1 << 20)):
            np.copysign(np.sqrt(np.abs(row)), row, out=row)
    return features


class Ensemble(nn.Module):
    linear_weights: Tensor
    linear_bias: Tensor

    def __init__(self, width: int, settings: TrmSettings) -> None:
        super().__init__()
        self.settings, self.models = settings, [Trm(width, settings) for _ in range(settings.members)]
        self.members = nn.ModuleList(self.models)
        self.register_buffer("linear_weights", torch.zeros(width))
        self.register_buffer("linear_bias", torch.zeros(1))

    def score(self, features: Floats) -> tuple[Floats, Integers]:
        """One video's scores, and its events as the last member cuts them."""
        linear = compressed(features, self.settings) @ self.linear_weights.cpu().numpy() + self.linear_bias.item()
        results = [*(each.score(features.copy()) for each in self.models[:-1]), self.models[-1].score(features)]
        scores = np.mean([scores for scores, _ in results], axis=0)
        if weight := self.settings.linear_weight:
            linear = gaussian_filter1d(linear, self.settings.neighbours) if self.settings.neighbours else linear
            scores = expit(logit(scores.astype(float).clip(1e-7, 1 - 1e-7)) + weight * linear)
        return scores, results[-1][1]

    def loss(self, features: Tensor, mask: Tensor, labels: Tensor, held_out_by: Tensor) -> Tensor:
        shares = [(model, held_out_by != number) for number, model in enumerate(self.models)]
        losses = [model.loss(features[rows], mask[rows], labels[rows]) for model, rows in shares if rows.any()]
        return torch.stack(losses).mean() if losses else torch.zeros((), requires_grad=True)

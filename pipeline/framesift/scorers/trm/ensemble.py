"""Several models whose scores are averaged. Each leaves out other videos, so every video is both learned and tested."""

import numpy as np
import torch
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
    def __init__(self, width: int, settings: TrmSettings) -> None:
        super().__init__()
        self.settings, self.models = settings, [Trm(width, settings) for _ in range(settings.members)]
        self.members = nn.ModuleList(self.models)

    def score(self, features: Floats) -> tuple[Floats, Integers]:
        """One video's scores, and its events as the last member cuts them."""
        compressed(features, self.settings)
        results = [*(each.score(features.copy()) for each in self.models[:-1]), self.models[-1].score(features)]
        return np.mean([scores for scores, _ in results], axis=0), results[-1][1]

    def loss(self, features: Tensor, mask: Tensor, labels: Tensor, held_out_by: Tensor) -> Tensor:
        shares = [(model, held_out_by != number) for number, model in enumerate(self.models)]
        losses = [model.loss(features[rows], mask[rows], labels[rows]) for model, rows in shares if rows.any()]
        return torch.stack(losses).mean() if losses else torch.zeros((), requires_grad=True)

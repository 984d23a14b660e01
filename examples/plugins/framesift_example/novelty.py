"""A scorer: how far each snippet lies from its video's usual picture."""

import numpy as np
from pydantic import PositiveFloat

from framesift.arrays import Floats
from framesift.scorers import Scorer


class Novelty(Scorer):
    encoder = "thumbnail"

    distance: PositiveFloat = 0.2
    """The distance that scores 0.5. `--set novelty.distance=0.1` changes it."""

    def score(self, embeddings: Floats, edge_seconds: Floats) -> Floats:
        apart = np.abs(embeddings - np.median(embeddings, axis=0)).mean(axis=1)
        return apart / (apart + self.distance)

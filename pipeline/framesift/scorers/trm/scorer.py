"""TRM/ESM on stored features."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from framesift.scorers.base import Loader
from framesift.scorers.trained import TrainedScorer, verdict
from framesift.scorers.trm.settings import TrmScoring, TrmSettings
from framesift.store.features import Features, common_timeline, joined_crops
from framesift.store.models import ModelCard
from framesift.store.scores import Verdict


class TrmScorer(TrmSettings, TrainedScorer):
    heavy = True
    scoring = TrmScoring

    def loader(self, card: ModelCard, weights: bytes, scoring: TrmScoring) -> Loader:
        return partial(_Judge, card, weights, scoring)


class _Judge:
    def __init__(self, card: ModelCard, weights: bytes, scoring: TrmScoring, device: str) -> None:
        from safetensors.torch import load

        from framesift.scorers.trm.ensemble import Ensemble

        self._model = Ensemble(sum(each["width"] for each in card.features), TrmSettings.parse(card.settings))
        lone_model = card.format_version == 1
        (self._model.models[0] if lone_model else self._model).load_state_dict(load(weights))
        self._model.to(device).eval().requires_grad_(False)
        self._scoring = scoring

    def __call__(self, sets: Sequence[Features], camera: str) -> Verdict:
        from framesift.scorers.trm.smoothing import finish

        timeline = common_timeline(sets)
        crops = [self._model.score(view) for view in joined_crops(sets)]
        scores = finish(
            np.mean([each for each, _ in crops], axis=0), crops[0][1], timeline.edge_seconds(), self._scoring
        )

        return verdict(timeline, scores, self._scoring.threshold)

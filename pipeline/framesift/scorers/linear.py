"""The baseline for any comparison: logistic regression on each training video's mean, applied to every snippet."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import Field, PositiveFloat
from scipy.special import expit, log_expit

from framesift.arrays import Floats
from framesift.scorers.base import Loader
from framesift.scorers.trained import TrainedScorer, verdict
from framesift.scorers.training_set import Videos
from framesift.settings import Settings
from framesift.store.features import Features, common_timeline, joined_crops
from framesift.store.models import ModelCard, Trained
from framesift.store.scores import Verdict


class LinearScoring(Settings):
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The score at which a frame is anomalous."""


class LinearScorer(TrainedScorer):
    heavy = False
    scoring = LinearScoring

    c: PositiveFloat = 0.01
    """The inverse of the L2 penalty on standardised features, as scikit-learn's C."""

    def loader(self, card: ModelCard, weights: bytes, scoring: LinearScoring) -> Loader:
        return lambda device: partial(_judge, safetensors.numpy.load(weights), scoring.threshold)


def _judge(model: dict[str, Floats], threshold: float, sets: Sequence[Features], camera: str) -> Verdict:
    scores = np.mean([expit(view @ model["weights"] + model["bias"]) for view in joined_crops(sets)], axis=0)
    return verdict(common_timeline(sets), scores, threshold)


def fit_linear(videos: Videos, card: ModelCard) -> Trained:
    from scipy.optimize import minimize

    rows = [(np.mean([view.mean(axis=0, dtype=float) for view in joined_crops(x)], axis=0), y) for x, y in videos]
    means, signs = np.array([mean for mean, _ in rows]), np.array([1 if label else -1 for _, label in rows])
    centre, deviation = means.mean(axis=0), means.std(axis=0)
    deviation[deviation <= 1e-6 * np.abs(centre)] = 1
    inputs, c = np.column_stack([(means - centre) / deviation, np.ones(len(means))]), card.settings["c"]

    def objective(values: Floats) -> tuple[float, Floats]:
        margins, penalised = signs * (inputs @ values), np.append(values[:-1], 0)
        loss = penalised @ penalised / 2 - c * log_expit(margins).sum()
        return loss, penalised - c * (signs * expit(-margins)) @ inputs

    values = minimize(objective, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B", tol=1e-10).x
    weights = values[:-1] / deviation
    return Trained(safetensors.numpy.save({"weights": weights, "bias": values[-1:] - weights @ centre}), [])

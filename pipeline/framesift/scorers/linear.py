"""The baseline for any comparison: logistic regression on each training video's mean, applied to every snippet."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import Field, PositiveFloat
from scipy.special import expit, log_expit

from framesift.arrays import Flags, Floats
from framesift.scorers.base import Loader
from framesift.scorers.trained import TrainedScorer, verdict
from framesift.scorers.training_set import Videos
from framesift.settings import Settings
from framesift.store.features import Features, common_timeline, joined_crops
from framesift.store.models import ModelCard, Trained
from framesift.store.scores import Verdict

_CHOICES = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 1.0)
_FOLDS = 5


class LinearScoring(Settings):
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The score at which a frame is anomalous."""


class LinearScorer(TrainedScorer):
    heavy = False
    scoring = LinearScoring

    c: PositiveFloat | None = None
    """The inverse of the L2 penalty, as scikit-learn's C. By default, cross-validation picks it."""

    def loader(self, card: ModelCard, weights: bytes, scoring: LinearScoring) -> Loader:
        return lambda device: partial(_judge, safetensors.numpy.load(weights), scoring.threshold)


def _judge(model: dict[str, Floats], threshold: float, sets: Sequence[Features], camera: str) -> Verdict:
    scores = np.mean([expit(view @ model["weights"] + model["bias"]) for view in joined_crops(sets)], axis=0)
    return verdict(common_timeline(sets), scores, threshold)


def fit_linear(videos: Videos, card: ModelCard) -> Trained:
    rows = [(np.mean([view.mean(axis=0, dtype=float) for view in joined_crops(x)], axis=0), y) for x, y in videos]
    weights, bias = _regress(np.array([mean for mean, _ in rows]), np.array([y for _, y in rows]), card.settings["c"])
    return Trained(safetensors.numpy.save({"weights": weights, "bias": bias}), [])


def _regress(means: Floats, labels: Flags, c: float | None) -> tuple[Floats, Floats]:
    """The weights and the bias, for features as they come. They are standardised only for the penalty."""
    signs = np.where(labels, 1.0, -1.0)
    centre, deviation = means.mean(axis=0), means.std(axis=0)
    deviation[deviation <= 1e-6 * np.abs(centre)] = 1
    inputs, folds = np.column_stack([(means - centre) / deviation, np.ones(len(means))]), np.arange(len(means)) % _FOLDS

    def held_out_loss(c: float) -> float:
        fits = ((folds == fold, _minimum(inputs[folds != fold], signs[folds != fold], c)) for fold in range(_FOLDS))
        return -sum(float(log_expit(signs[own] * (inputs[own] @ values)).sum()) for own, values in fits)

    values = _minimum(inputs, signs, c or min(_CHOICES, key=held_out_loss))
    weights = values[:-1] / deviation
    return weights, values[-1:] - weights @ centre


def _minimum(inputs: Floats, signs: Floats, c: float) -> Floats:
    """The last input is 1, and its weight bears no penalty."""
    from scipy.optimize import minimize

    def objective(values: Floats) -> tuple[float, Floats]:
        margins, penalised = signs * (inputs @ values), np.append(values[:-1], 0)
        loss = penalised @ penalised / 2 - c * log_expit(margins).sum()
        return loss, penalised - c * (signs * expit(-margins)) @ inputs

    values: Floats = minimize(objective, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B", tol=1e-9).x
    return values

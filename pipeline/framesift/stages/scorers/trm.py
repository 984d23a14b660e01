"""TRM/ESM on stored features."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from framesift.errors import UsageError
from framesift.job import Job
from framesift.stages.scorers import Loader, Plan, features_for
from framesift.storage import locate
from framesift.store import Store
from framesift.store.features import Features, common_timeline, joined_crops
from framesift.store.models import ModelCard, StoredModel
from framesift.store.scores import Explanation, Verdict
from framesift.store.sets import Record
from framesift.trm.settings import TrmScoring, TrmSettings


def plan(store: Store, job: Job, available: dict[str, Record], stored: Record | None) -> Plan:
    if not job.model:
        raise UsageError("the trm scorer needs --model PATH; `framesift train trm` makes one")
    model = StoredModel(locate(job.model))
    card = model.card()
    given = job.trm.explicit()
    for key in given.keys() - TrmScoring.model_fields.keys():
        if given[key] != card.settings[key]:
            raise UsageError(f"the model was trained with trm.{key}={card.settings[key]}, which scoring cannot change")
    scoring = TrmScoring().over(card.settings | (stored.recipe["trm"] if stored else {}) | given)
    features = features_for(card, available, job.features)
    recipe = {
        "scorer": "trm",
        "trm": scoring.model_dump(mode="json"),
        "model_sha256": card.weights_sha256,
        "features": {name: available[name].identity() for name in features},
    }

    def prepare() -> Loader:
        return partial(TrmScorer, card, model.weights(card.weights_sha256), scoring)

    return Plan(features, recipe, {"model": job.model}, prepare, heavy=True)


class TrmScorer:
    def __init__(self, card: ModelCard, weights: bytes, scoring: TrmScoring, device: str) -> None:
        from safetensors.torch import load

        from framesift.trm.model import Trm

        self._model = Trm(sum(each["width"] for each in card.features), TrmSettings.parse(card.settings))
        self._model.load_state_dict(load(weights))
        self._model.to(device).eval().requires_grad_(False)
        self._scoring = scoring

    def __call__(self, sets: Sequence[Features]) -> Verdict:
        from framesift.trm.smoothing import finish

        timeline = common_timeline(sets)
        crops = [self._model.score(view) for view in joined_crops(sets)]
        scores = finish(
            np.mean([each for each, _ in crops], axis=0), crops[0][1], timeline.edge_seconds(), self._scoring
        )

        def explain(snippet: int) -> Explanation:
            contrast = f"{scores[snippet]:.2f}, against {median:.2f} for this video's median"
            return Explanation(f"like the model's anomalous training videos: {contrast}")

        median = np.median(scores)
        return Verdict(timeline, scores, self._scoring.threshold, explain)

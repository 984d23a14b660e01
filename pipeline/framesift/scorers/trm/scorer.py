"""TRM/ESM on stored features."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from framesift.errors import UsageError
from framesift.files import locate
from framesift.scorers.base import Loader, Plan, Request, Scorer
from framesift.scorers.feature_choice import features_for
from framesift.scorers.trm.settings import TrmScoring, TrmSettings
from framesift.store.features import Features, common_timeline, joined_crops
from framesift.store.models import ModelCard, StoredModel
from framesift.store.scores import Explanation, Verdict


class TrmScorer(TrmSettings, Scorer):
    encoder = "i3d"

    def plan(self, request: Request) -> Plan:
        if not request.model:
            raise UsageError("the trm scorer needs --model PATH; `framesift train trm` makes one")
        model, given = StoredModel(locate(request.model)), self.explicit()
        card = model.card()
        request.refuse_tailoring()
        for key in given.keys() - TrmScoring.model_fields.keys():
            if given[key] != card.settings[key]:
                raise UsageError(
                    f"the model was trained with trm.{key}={card.settings[key]}, which scoring cannot change"
                )
        scoring = TrmScoring().over(card.settings | request.earlier.get("trm", {}) | given)
        features = features_for(card, request.available, request.features)
        recipe = {
            "scorer": "trm",
            "trm": scoring.model_dump(mode="json"),
            "model_sha256": card.weights_sha256,
            "features": request.identities(features),
        }

        def prepare() -> Loader:
            return partial(_Judge, card, model.weights(card.weights_sha256), scoring)

        return Plan(features, recipe, {"model": request.model}, prepare, heavy=True)


class _Judge:
    def __init__(self, card: ModelCard, weights: bytes, scoring: TrmScoring, device: str) -> None:
        from safetensors.torch import load

        from framesift.scorers.trm.model import Trm

        self._model = Trm(sum(each["width"] for each in card.features), TrmSettings.parse(card.settings))
        self._model.load_state_dict(load(weights))
        self._model.to(device).eval().requires_grad_(False)
        self._scoring = scoring

    def __call__(self, sets: Sequence[Features], camera: str) -> Verdict:
        from framesift.scorers.trm.smoothing import finish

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

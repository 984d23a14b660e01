"""The base of the scorers that learn from video-level labels."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from framesift.arrays import Floats
from framesift.errors import UsageError
from framesift.files import locate
from framesift.scorers.base import Loader, Plan, Request, Scorer
from framesift.scorers.feature_choice import features_for
from framesift.settings import Settings
from framesift.store.features import Timeline
from framesift.store.models import ModelCard, StoredModel
from framesift.store.scores import Explanation, Verdict


class TrainedScorer(Scorer):
    encoder = "i3d"
    heavy: ClassVar[bool]
    scoring: ClassVar[type[Settings]]  # The settings that may change after training.

    @abstractmethod
    def loader(self, card: ModelCard, weights: bytes, scoring: Any) -> Loader: ...

    def plan(self, request: Request) -> Plan:
        name, given = request.scorer, self.explicit()
        if not request.model:
            raise UsageError(f"the {name} scorer needs --model PATH; `framesift train {name}` makes one")
        card = (model := StoredModel(locate(request.model))).card()
        request.refuse_tailoring()
        for key in given.keys() - self.scoring.model_fields.keys():
            if given[key] != card.settings[key]:
                raise UsageError(
                    f"the model was trained with {name}.{key}={card.settings[key]}, which scoring cannot change"
                )
        scoring = self.scoring().over(card.settings | request.earlier.get(name, {}) | given)
        features = features_for(card, request.available, request.features)
        recipe = {
            "scorer": name,
            name: scoring.model_dump(mode="json"),
            "model_sha256": card.weights_sha256,
            "features": request.identities(features),
        }

        def prepare() -> Loader:
            return self.loader(card, model.weights(card.weights_sha256), scoring)

        return Plan(features, recipe, {"model": request.model}, prepare, self.heavy)


def verdict(timeline: Timeline, scores: Floats, threshold: float) -> Verdict:
    def explain(snippet: int) -> Explanation:
        contrast = f"{scores[snippet]:.2f}, against {median:.2f} for this video's median"
        return Explanation(f"like the model's anomalous training videos: {contrast}")

    median = np.median(scores)
    return Verdict(timeline, scores, threshold, explain)

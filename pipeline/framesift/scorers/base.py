"""What every scorer offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from framesift.arrays import Floats
from framesift.encoders import EncoderSpec
from framesift.errors import UsageError
from framesift.scorers.feature_choice import made_by, require
from framesift.settings import Settings
from framesift.store import Store
from framesift.store.features import Features, common_timeline, joined_crops
from framesift.store.recipes import Recipe, Record
from framesift.store.scores import Explanation, Verdict

# It is given one video's features, in the order of the plan, and the name of its camera.
Judge = Callable[[Sequence[Features], str], Verdict]
Loader = Callable[[str], Judge]  # It runs once on each worker, and is given the device.


@dataclass(frozen=True)
class Request:
    """What a job asks of a scorer."""

    store: Store
    scorer: str  # The name under which the scorer is installed.
    available: dict[str, Record]  # The feature sets, with those that the job is about to extract.
    stored: Record | None  # The score set's record, if its recipe stands wherever the user gave no value.
    features: tuple[str, ...]  # The sets that the user named.
    encoders: tuple[str, ...]  # The encoders that the user named.
    model: str | None
    spec: Callable[[str], EncoderSpec]  # The job's settings for an encoder.
    gpus: int | None
    concerns: tuple[str, ...] | None = None  # This and `leave_out` are None unless the user gave them.
    leave_out: tuple[str, ...] | None = None

    @property
    def earlier(self) -> Recipe:
        return self.stored.recipe if self.stored else {}

    def refuse_tailoring(self) -> None:
        if self.concerns or self.leave_out:
            raise UsageError(f"the {self.scorer} scorer knows no kinds of incident; concerns and leave_out need trace")

    def identities(self, features: Sequence[str]) -> Recipe:
        return {name: self.available[name].identity() for name in features}


@dataclass(frozen=True)
class Plan:
    """Making one must be quick: a rerun with nothing to do makes it too."""

    features: tuple[str, ...]
    recipe: Recipe
    paths: dict[str, str]
    prepare: Callable[[], Loader]  # The slow work on the driver. It runs only if there is something to score.
    heavy: bool  # A worker gains from a GPU, or from several cores.
    optional: str | None = None  # A further feature set, which is given last for the videos that it holds.
    tailoring: Callable[[str], object] = lambda camera: None  # What else decides the scores of a camera's videos.


class Scorer(Settings):
    """The base of every scorer. A subclass's fields are its settings, and part of its scores' recipe.

    Most need only `score`. One that loads a model, uses a GPU or explains its events overrides `plan`.
    """

    encoder: ClassVar[str] = "clip"  # It reads this encoder's features, unless the user names others.

    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The score at which a frame is anomalous."""

    def score(self, embeddings: Floats, edge_seconds: Floats) -> Floats:
        """A score from 0 to 1 for each row of one video's (snippets, width) embeddings. Crops are averaged afterwards.

        `edge_seconds` has the start of each snippet, and then the end of the last.
        """
        raise NotImplementedError

    def encoders(self, asked: Sequence[str], train: bool) -> list[str]:
        """The encoders that `run` adds to those that the user asked for."""
        return [] if asked else [self.encoder]

    def plan(self, request: Request) -> Plan:
        if request.model:
            raise UsageError(f"the {request.scorer} scorer takes no --model")
        request.refuse_tailoring()
        settings = self.over(request.earlier.get(request.scorer, {}))
        encoder = request.encoders[0] if request.encoders else self.encoder
        features = request.features or tuple(
            request.earlier.get("features") or [made_by(encoder, request.available, request.spec(encoder).name)]
        )
        for name in features:
            require(request.available, name)
        recipe = {
            "scorer": request.scorer,
            request.scorer: settings.model_dump(mode="json"),
            "features": request.identities(features),
        }
        return Plan(features, recipe, {}, lambda: settings._load, heavy=False)

    def _load(self, device: str) -> Judge:
        def judge(sets: Sequence[Features], camera: str) -> Verdict:
            timeline = common_timeline(sets)
            scores = np.mean([self.score(view, timeline.edge_seconds()) for view in joined_crops(sets)], axis=0)
            return Verdict(timeline, scores, self.threshold, lambda at: Explanation(f"a score of {scores[at]:.2f}"))

        return judge

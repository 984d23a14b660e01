"""A trained model: a folder with model.safetensors and model.json."""

import hashlib
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

from framesift.errors import UsageError
from framesift.files import Location
from framesift.store.recipes import Recipe, differences
from framesift.user_files import refuse_occupied

FORMAT_VERSION = 2
_TRM_IN_FORMAT_1 = {"square_root": False, "mixing": 0, "neighbours": 0, "members": 1, "held_out": 0}

Kind = Literal["trm", "linear", "fusion"]
Epoch = dict[str, float | None]  # Its loss, and its AUC on the videos that were held out.


class Trained(NamedTuple):
    weights: bytes
    history: list[Epoch]


@dataclass(frozen=True)
class ModelCard:
    kind: Kind
    settings: dict[str, Any]
    features: list[dict[str, Any]]  # in order, each with the name, recipe, paths and width that it had in training
    training_set: str  # a digest of the videos and labels
    weights_sha256: str = ""
    format_version: int = FORMAT_VERSION
    history: list[Epoch] = field(default_factory=list)

    @property
    def scorer(self) -> str:
        return "trace" if self.kind == "fusion" else self.kind

    def recipe(self) -> Recipe:
        recipes = {str(place): each["recipe"] for place, each in enumerate(self.features)}
        return {"kind": self.kind, **self.settings, "features": recipes, "training_set": self.training_set}


@dataclass(frozen=True)
class StoredModel:
    folder: Location

    @property
    def checkpoint(self) -> Location:
        return self.folder / "checkpoint.pt"

    def holds(self, card: ModelCard) -> bool:
        return (earlier := self.card_if_any()) is not None and earlier.recipe() == card.recipe()

    def claim(self, card: ModelCard, overwrite: bool) -> None:
        """Get ready to train here. The folder must be empty, or hold an interrupted training, unless `overwrite`."""
        if not overwrite and (earlier := self.card_if_any()):
            changes = differences(earlier.recipe(), card.recipe())
            raise UsageError(
                f"{self.folder} holds another model ({changes}); choose another --model, or pass --replace"
            )
        if not self.unfinished.stat():
            refuse_occupied(self.folder, overwrite)
            self.checkpoint.remove()
        self.unfinished.write_bytes(b"")  # This also finds a read-only folder now, and not after the first epoch.

    def card_if_any(self) -> ModelCard | None:
        with suppress(UsageError):
            return self.card()
        return None

    @property
    def unfinished(self) -> Location:
        return self.folder / ".framesift-training"

    def exists(self) -> bool:
        if self.folder.stat():
            raise UsageError(f"{self.folder} is a file; a model is a folder that holds model.json")
        return bool((self.folder / "model.json").stat())

    def card(self) -> ModelCard:
        if not self.exists():
            raise UsageError(f"there is no model at {self.folder}; `framesift train` makes one")
        try:
            values = (self.folder / "model.json").read_json()
            if values["format_version"] > FORMAT_VERSION:
                raise UsageError(f"the model at {self.folder} needs a newer framesift")
            card = ModelCard(**values)
            is_old_trm = (card.format_version, card.kind) == (1, "trm")
            return replace(card, settings=_TRM_IN_FORMAT_1 | card.settings) if is_old_trm else card
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{self.folder}/model.json does not describe a framesift model") from None

    def weights(self, expected_sha256: str) -> bytes:
        file = self.folder / "model.safetensors"
        if not file.stat() or hashlib.sha256(data := file.read_bytes()).hexdigest() != expected_sha256:
            raise UsageError(f"{file} is missing, or is not the file that model.json describes")
        return data

    def save(self, card: ModelCard, trained: Trained) -> None:
        (self.folder / "model.json").remove()  # The card is written last, and vouches for the weights.
        (self.folder / "model.safetensors").write_bytes(trained.weights)
        card = replace(card, weights_sha256=hashlib.sha256(trained.weights).hexdigest(), history=trained.history)
        (self.folder / "model.json").write_json(asdict(card))
        self.checkpoint.remove()
        self.unfinished.remove()

"""A trained model: a folder with model.safetensors and model.json."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any, Literal

from framesift.errors import UsageError
from framesift.storage import Location
from framesift.store.schemas import FORMAT_VERSION
from framesift.store.sets import Recipe


@dataclass(frozen=True)
class ModelCard:
    kind: Literal["trm", "fusion"]
    settings: dict[str, Any]
    features: list[dict[str, Any]]  # in order, each with the name, recipe, paths and width that it had in training
    training_set: str  # a digest of the videos and labels
    weights_sha256: str = ""
    format_version: int = FORMAT_VERSION

    def recipe(self) -> Recipe:
        recipes = {str(place): each["recipe"] for place, each in enumerate(self.features)}
        return {"kind": self.kind, **self.settings, "features": recipes, "training_set": self.training_set}


@dataclass(frozen=True)
class StoredModel:
    folder: Location

    @property
    def checkpoint(self) -> Location:
        return self.folder / "checkpoint.pt"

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
            return ModelCard(**values)
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{self.folder}/model.json does not describe a framesift model") from None

    def weights(self, expected_sha256: str) -> bytes:
        file = self.folder / "model.safetensors"
        if not file.stat() or hashlib.sha256(data := file.read_bytes()).hexdigest() != expected_sha256:
            raise UsageError(f"{file} is missing, or is not the file that model.json describes")
        return data

    def save(self, card: ModelCard, weights: bytes) -> None:
        (self.folder / "model.json").remove()  # the card is written last, and vouches for the weights
        (self.folder / "model.safetensors").write_bytes(weights)
        (self.folder / "model.json").write_json(asdict(card) | {"weights_sha256": hashlib.sha256(weights).hexdigest()})
        self.checkpoint.remove()

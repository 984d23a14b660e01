"""Choosing the stored feature sets that a scorer reads."""

from collections.abc import Sequence

from framesift.errors import UsageError
from framesift.store.models import ModelCard
from framesift.store.recipes import Record, differences


def features_for(card: ModelCard, available: dict[str, Record], named: Sequence[str]) -> tuple[str, ...]:
    """The stored sets that were made as the model's training features were."""
    if named and len(named) != len(card.features):
        raise UsageError(f"the model takes {len(card.features)} feature sets, and {len(named)} are named")
    chosen = []
    for place, wanted in enumerate(card.features):
        candidates = [named[place]] if named else sorted(available, key=lambda name: name != wanted["name"])
        recipes = {name: require(available, name).recipe for name in candidates}
        if equal := [name for name, recipe in recipes.items() if recipe == wanted["recipe"]]:
            chosen.append(equal[0])
            continue
        alike = [name for name, recipe in recipes.items() if named or recipe["encoder"] == wanted["recipe"]["encoder"]]
        found = (
            f"'{alike[0]}' differs ({differences(wanted['recipe'], recipes[alike[0]])})" if alike else "there are none"
        )
        raise UsageError(
            f"the model needs features made as its '{wanted['name']}' were, and {found}; "
            "`framesift run SOURCE --model PATH` extracts what a model needs"
        )
    return tuple(chosen)


def require(available: dict[str, Record], name: str) -> Record:
    if name not in available:
        raise UsageError(f"there are no features '{name}'; OUT has {', '.join(available) or 'none'}")
    return available[name]


def made_by(encoder: str, available: dict[str, Record], preferred: str | None) -> str:
    """The set with the preferred name, or the encoder's own, or the only one that the encoder made."""
    own = [name for name, record in available.items() if record.recipe["encoder"] == encoder]
    if preferred or encoder in available:
        require(available, preferred or encoder)
        return preferred or encoder
    if len(own) != 1:
        raise UsageError(
            f"this needs {encoder} features, and OUT has {', '.join(available) or 'none'}; "
            "extract them, or name them with --features"
        )
    return own[0]


def clip_features(available: dict[str, Record], preferred: str | None) -> str:
    name = made_by("clip", available, preferred)
    if available[name].recipe["encoder"] not in ("clip", "imported"):
        raise UsageError(
            f"'{name}' are {available[name].recipe['encoder']} features, and only CLIP's can be matched with text"
        )
    return name


def motion_features(available: dict[str, Record], whole: str, preferred: str | None) -> str | None:
    """A set with the places that move, by the same CLIP as the whole pictures."""
    weights = available[whole].recipe.get("weights_sha256")
    fitting = [
        name
        for name, record in available.items()
        if record.recipe["encoder"] == "motion" and record.recipe["weights_sha256"] == weights
    ]
    return next((name for name in (preferred or "motion", *([] if preferred else fitting)) if name in fitting), None)

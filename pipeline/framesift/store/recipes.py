"""The record of how a set was made."""

from dataclasses import dataclass, field
from typing import Any

Recipe = dict[str, Any]


@dataclass(frozen=True)
class Record:
    recipe: Recipe  # everything that decides the values
    paths: dict[str, str] = field(default_factory=dict)  # where weights, a bank or a model were last found
    devices: list[str] = field(default_factory=list)  # with precision; results are equal across them
    edition: int = 1  # rises when the set is replaced

    @property
    def imported(self) -> bool:
        return "imported_as" in self.recipe

    def identity(self) -> Recipe:
        """What scores made from these features depend on. An import's recipe cannot vouch for its values."""
        return self.recipe | {"edition": self.edition} if self.imported else self.recipe


def fixed_part(recipe: Recipe) -> Recipe:
    """Tailoring, such as a concern or a calibration, may change without a new set: the videos concerned are redone."""
    return {key: value for key, value in recipe.items() if key != "tailoring"}


def differences(old: Recipe, new: Recipe) -> str:
    before, after = _flat(old), _flat(new)
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    shown = [f"{key}: {before.get(key)!s:.24} there, {after.get(key)!s:.24} here" for key in changed[:6]]
    return "; ".join(shown + ["..."] * (len(changed) > 6))


def _flat(values: Recipe, prefix: str = "") -> Recipe:
    flat: Recipe = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat

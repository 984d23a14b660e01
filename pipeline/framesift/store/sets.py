"""Named sets of features or scores, each made by one recipe."""

from dataclasses import asdict, dataclass, field
from typing import Any

from framesift.errors import UsageError
from framesift.storage import Location
from framesift.store.folder import TableFolder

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


@dataclass(frozen=True)
class StoredSet:
    noun: str
    name: str
    tables: tuple[TableFolder, ...]  # the first one's file is written last
    record_file: Location

    @property
    def table(self) -> TableFolder:
        return self.tables[0]

    def record(self) -> Record | None:
        stored = self.record_file.read_json()
        return Record(**stored) if stored else None

    def file_names(self) -> set[str]:
        return set.intersection(*(table.file_names() for table in self.tables))

    def check(self, recipe: Recipe, replace: bool) -> bool:
        """Whether what is stored was made by this recipe. If it was not, and may not be replaced, refuse."""
        stored = self.record()
        if stored is None or stored.recipe == recipe:
            return stored is not None
        if not replace and self.table.file_names():
            raise UsageError(
                f"the {self.noun} '{self.name}' were made by another recipe ({differences(stored.recipe, recipe)}); "
                "choose another --name to keep both, or pass --replace to discard them"
            )
        return False

    def begin(self, recipe: Recipe, paths: dict[str, str], afresh: bool = False) -> None:
        """Get ready for writing under a recipe, discarding what any other made. Call `check` first."""
        stored = self.record()
        if stored and stored.recipe == recipe and not afresh:
            self._save(Record(recipe, paths, stored.devices, stored.edition))
            return
        for table in self.tables:
            table.keep_only(set())
        self._save(Record(recipe, paths, edition=stored.edition + 1 if stored else 1))

    def note_devices(self, devices: set[str]) -> None:
        if (stored := self.record()) and not devices <= set(stored.devices):
            self._save(Record(stored.recipe, stored.paths, sorted(devices.union(stored.devices)), stored.edition))

    def _save(self, record: Record) -> None:
        self.record_file.write_json(asdict(record))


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

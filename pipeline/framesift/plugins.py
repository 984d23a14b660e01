"""Which encoders and scorers are installed. Packages announce them through entry points, as framesift does its own."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from framesift.encoders import EncoderSpec
from framesift.errors import UsageError
from framesift.scorers import Scorer

Plugin = TypeVar("Plugin", EncoderSpec, Scorer)


@dataclass(frozen=True)
class Registry(Generic[Plugin]):
    """A plug-in is imported only when a job names it, so a broken one stops no other job."""

    noun: str
    base: type[Plugin]

    def names(self) -> list[str]:
        return sorted({point.name for point in _announced(self.noun)})

    def load(self, name: str) -> type[Plugin]:
        points = {point.value: point for point in _announced(self.noun) if point.name == name}
        if not points:
            raise UsageError(f"there is no {self.noun} '{name}'; the {self.noun}s are {', '.join(self.names())}")
        if len(points) > 1:
            raise UsageError(f"{' and '.join(points)} are both the {self.noun} '{name}'; uninstall one")
        ((origin, point),) = points.items()
        try:
            plugin = point.load()
        except Exception as error:  # Another package's import can fail in any way.
            raise UsageError(f"the {self.noun} '{name}' ({origin}) cannot be imported: {error!r}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, self.base)):
            raise UsageError(f"the {self.noun} '{name}' ({origin}) is not a subclass of {self.base.__name__}")
        return plugin


@cache
def _announced(noun: str) -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=f"framesift.{noun}s"))


ENCODERS = Registry("encoder", EncoderSpec)  # type: ignore[type-abstract]
SCORERS = Registry("scorer", Scorer)

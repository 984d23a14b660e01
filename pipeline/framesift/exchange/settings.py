"""How published arrays are read."""

from typing import Literal, Self

from pydantic import PositiveInt

from framesift.settings import AnyPath, SetName, Settings


class _Layout(Settings):
    kind: Literal["features", "scores"] = "features"
    """What the arrays hold."""
    frames_per_row: PositiveInt = 16
    """The frames that each row covers."""
    frame_counts: AnyPath | None = None
    """A file of lines that start `name count`. Those videos' rows are equal shares of their frames."""
    mapping: Literal["sigmoid", "minmax", "clip"] | None = None
    """For scores outside 0 to 1."""
    missing: Literal["start", "end"] | None = None
    """The end of each video that has no scores."""


class Arrays(_Layout):
    source: AnyPath
    """A folder or archive of .npy files."""


class ImportSettings(_Layout):
    name: SetName
    replace: bool = False

    @classmethod
    def of(cls, arrays: Arrays, name: str, replace: bool) -> Self:
        return cls.parse(arrays.model_dump(exclude={"source"}) | {"name": name, "replace": replace})

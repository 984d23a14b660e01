"""The base of every group of settings."""

import os
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from framesift.errors import UsageError
from framesift.files import locate

# Set names become folder names, so they may not climb out of OUT or hide from table readers.
SetName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,119}$")]


def _absolute(path: object) -> object:
    return locate(path).uri if isinstance(path, str | os.PathLike) and path != "" else path


# Absolute, because workers and later runs start in other folders.
AnyPath = Annotated[str, StringConstraints(min_length=1), BeforeValidator(_absolute)]


def listed(value: Any) -> Any:
    """One value stands for a list of one, and a path for its text."""
    values = [value] if isinstance(value, str | os.PathLike) else value
    return (
        [os.fspath(each) if isinstance(each, os.PathLike) else each for each in values]
        if isinstance(values, list | tuple)
        else values
    )


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Any, group: str = "") -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UsageError("; ".join(_explain(problem, group) for problem in error.errors())) from None

    def explicit(self) -> dict[str, Any]:
        """The values that the user gave, as opposed to defaults."""
        return self.model_dump(mode="json", exclude_unset=True)

    def over(self, base: dict[str, Any]) -> Self:
        """These settings, with `base` in place of the defaults. Keys that belong to other groups are left out."""
        return self.parse({key: base[key] for key in type(self).model_fields if key in base} | self.explicit())


def unknown_setting(key: str) -> UsageError:
    return UsageError(f"unknown setting {key}; docs/settings.md lists the built-in ones")


def _explain(problem: Any, group: str) -> str:
    key = ".".join(filter(None, [group, *map(str, problem["loc"])]))
    if problem["type"] == "extra_forbidden":
        return str(unknown_setting(key))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}={problem['input']!r}: {message}" if key else str(message)

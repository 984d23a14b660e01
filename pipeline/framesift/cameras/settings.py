"""What the user has said about a camera."""

import difflib
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from framesift.settings import Settings, listed

_Fraction = Annotated[float, Field(ge=0, le=1)]


def _has_extent(area: tuple[float, ...]) -> tuple[float, ...]:
    if area[0] >= area[2] or area[1] >= area[3]:
        raise ValueError("an area is [left, top, right, bottom], as fractions of the picture from 0 to 1")
    return area


Area = Annotated[tuple[_Fraction, ...], Field(min_length=4, max_length=4), AfterValidator(_has_extent)]
Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
Sentences = Annotated[tuple[Sentence, ...], BeforeValidator(listed), Field(max_length=100)]


class CameraSettings(Settings):
    paths: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Globs or folders, matched against the end of a video's id. By default, the folder of the camera's name."""
    ignore: tuple[Area, ...] = ()
    """Areas that never count, each `[left, top, right, bottom]` as fractions of the picture."""
    watch: tuple[Area, ...] = ()
    """The only areas that count."""
    concerns: Sentences = ()
    """Further things to look for on this camera, each a short sentence."""
    leave_out: Sentences = ()
    """Kinds of incident that do not matter on this camera."""


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        near = difflib.get_close_matches(name.title(), available_timezones(), 1) or ["Europe/Berlin"]
        raise ValueError(f"there is no such time zone; name one such as {near[0]}") from None


ZoneName = Annotated[str, AfterValidator(_known_zone)]

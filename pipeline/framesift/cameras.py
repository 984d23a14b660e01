"""Which camera each video is from, and what the user has said about it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from framesift.settings import Settings, listed

_Fraction = Annotated[float, Field(ge=0, le=1)]
_DATE_OR_HOUR = re.compile(r"(19|20)\d\d([-_.]?\d\d){0,5}")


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


def assign_cameras(uris: Mapping[str, str], settings: Mapping[str, CameraSettings]) -> dict[str, str]:
    """Each video's camera, given each one's place by its id.

    A camera is a folder, without the folders that are dates. The source's own name is left off where that merges none.
    """
    folders = {video: _folder(video, uri) for video, uri in uris.items()}
    sources = defaultdict(set)
    for source, _, rest in (folder.partition("/") for folder in folders.values()):
        sources[rest].add(source)

    def camera(video: str) -> str:
        folder = folders[video]
        for name, each in settings.items():
            if any(_matches(video, path) for path in each.paths) or (
                not each.paths and f"/{folder}".endswith(f"/{name}")
            ):
                return name
        rest = folder.partition("/")[2]
        return rest if rest and len(sources[rest]) == 1 else folder

    return {video: camera(video) for video in uris}


def _folder(video: str, uri: str) -> str:
    names = [name for name in video.split("/")[:-1] if not _DATE_OR_HOUR.fullmatch(name)]
    return "/".join(names) or posixpath.basename(posixpath.dirname(uri)) or "camera"


def _matches(video: str, path: str) -> bool:
    return any(fnmatchcase(f"/{video}", f"*/{path.strip('/')}{below}") for below in ("", "/*"))

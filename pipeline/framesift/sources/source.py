"""A file, possibly deep inside archives."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

VIDEO_SUFFIXES = (
    *(".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".dav", ".divx", ".dv", ".f4v", ".flv", ".h264", ".h265"),
    *(".hevc", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"),
    *(".mxf", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)
PICTURE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
ASSUMED_FPS = 25.0


class Part(NamedTuple):
    """One step into an archive."""

    kind: Literal["zip", "tar", "gz", "bz2", "xz", "7z"]
    offset: int  # of a zip member's header, or of a tar member's bytes
    packed_size: int
    size: int  # 0 for a whole archive that is compressed
    zip_method: int = 0
    crc: int | None = None

    @property
    def compressed(self) -> bool:
        return self.kind not in ("zip", "tar") or self.zip_method != 0


class Volume(NamedTuple):
    """One of the files that an archive was cut into. They all lie in one folder."""

    name: str
    size: int
    stamp: str


class Picture(NamedTuple):
    """One frame of a folder of frames."""

    place: int  # In time, counted in frames from the first.
    size: int
    where: str | Part  # A file beside the source's `file`, or a member of the archive that its `parts` lead to.


@dataclass(frozen=True, slots=True)
class Source:
    name: str  # the path from the source's own name down
    uri: str  # the whole path, with archives written as folders
    size: int
    stamp: str  # changes whenever the bytes do
    file: str  # the outermost file
    file_size: int
    file_stamp: str
    parts: tuple[Part, ...] = ()
    problem: str | None = None  # known from the listing alone
    volumes: tuple[Volume, ...] = ()  # If there are any, they make up the outermost file together.
    pictures: tuple[Picture, ...] = ()  # If there are any, its bytes are theirs, one after another.
    track: int | None = None  # A further lens in the file.

    @property
    def places(self) -> list[tuple[int, int]]:
        return [(picture.place, picture.size) for picture in self.pictures]

    @property
    def gap(self) -> str | None:
        if not (missing := self.pictures[-1].place + 1 - len(self.pictures)):
            return None
        after = next(count for count, picture in enumerate(self.pictures) if picture.place != count)
        return (
            f"its numbers have gaps: {missing:,} missing, the first after picture {after:,} of {len(self.pictures):,}"
        )

    def lens(self, track: int) -> Self:
        return replace(self, name=f"{self.name}#{track}", uri=f"{self.uri}#{track}", track=track)

    @property
    def unreachable(self) -> bool:
        """Not even its size could be learned, so nothing is known of its content."""
        return not self.stamp

    def fields(self) -> dict[str, Any]:
        return {name: value for name in self.__slots__ if (value := getattr(self, name)) not in (None, ())}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        return replace(
            cls(**fields),
            parts=tuple(Part(*part) for part in fields.get("parts", ())),
            volumes=tuple(Volume(*volume) for volume in fields.get("volumes", ())),
            pictures=tuple(
                Picture(place, size, where if isinstance(where, str) else Part(*where))
                for place, size, where in fields.get("pictures", ())
            ),
        )

    def to_json(self) -> str:
        return json.dumps(self.fields())

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.from_fields(json.loads(text))


def has_suffix(name: str, suffixes: Iterable[str]) -> bool:
    return name.lower().endswith(tuple(suffixes))


def is_stray(path: str) -> bool:
    """Whether an operating system left this file beside the real ones."""
    folders = path.split("/")
    return folders[-1].startswith("._") or not {"__MACOSX", "$RECYCLE.BIN", "@eaDir", ".Trashes"}.isdisjoint(folders)


def as_text(path: str) -> str:
    """A path that Parquet can hold: bytes that are not UTF-8 are spelled out."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")

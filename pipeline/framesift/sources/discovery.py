"""From what the user names to the files in it."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from framesift.errors import UsageError
from framesift.files import Entry, Location, locate
from framesift.hashing import digest
from framesift.sources.archives import ARCHIVE_SUFFIXES, ArchiveListing
from framesift.sources.source import VIDEO_SUFFIXES, Source, as_text, has_suffix, is_stray
from framesift.user_files import read_lines

_LIST_SUFFIXES = (".txt", ".list", ".lst")
_REPORT_CLIP = re.compile(r"/report/media/[0-9a-f]{32}\.mp4$")  # Other OUTs may lie among the footage too.


@dataclass(frozen=True)
class Discovery:
    listings: Location  # where archives' contents are remembered, so that a rerun opens none of them
    unpacked: Location
    suffixes: tuple[str, ...] = VIDEO_SUFFIXES
    ignored: tuple[str, ...] = ()  # Files in these folders never count, by whatever link they are reached.

    def find(self, arguments: Iterable[str]) -> list[Source]:
        """Every wanted file, once, in a stable order."""
        found: dict[str, Source] = {}
        for name, place in [named for argument in arguments for named in _named_places(argument)]:
            for source in self._sources(name, place):
                found.setdefault(source.uri, source)
        return sorted(found.values(), key=lambda source: source.name)

    def _sources(self, name: str, place: Location) -> Iterator[Source]:
        if entry := place.stat():
            yield from self._expand(name, entry)
            return
        entries = list(place.walk())
        if not entries and (place.remote or not os.path.isdir(place.uri)):
            raise UsageError(f"{place}: no such file or folder")
        for entry in entries:
            # A link that leads nowhere may stand for a whole disk of footage.
            may_be_folder = entry.problem and "." not in entry.relative.rpartition("/")[2]
            wanted = may_be_folder or has_suffix(entry.relative, self.suffixes + ARCHIVE_SUFFIXES)
            if wanted and not is_stray(entry.relative):
                yield from self._expand(f"{name}/{entry.relative}".strip("/"), entry)

    @cached_property
    def _ignored(self) -> tuple[str, ...]:
        return tuple(f"{folder if locate(folder).remote else os.path.realpath(folder)}/" for folder in self.ignored)

    def _expand(self, name: str, entry: Entry) -> list[Source]:
        target = os.path.realpath(entry.uri) if os.path.islink(entry.uri) else entry.uri
        if target.startswith(self._ignored) or _REPORT_CLIP.search(target):
            return []
        size, stamp, problem = entry.size, entry.stamp, entry.problem and f"unreachable: {entry.problem}"
        file = Source(as_text(name), as_text(entry.uri), size, stamp, entry.uri, size, stamp, problem=problem)
        if file.problem or not has_suffix(entry.uri, ARCHIVE_SUFFIXES):
            return [file]
        archive = replace(file, name=file.uri.rpartition("/")[2])
        memo = self.listings / f"{digest([entry.uri, self.suffixes])}.json"
        listing = memo.read_json()
        if not listing or listing["stamp"] != stamp:
            members = ArchiveListing(archive, self.suffixes, self.unpacked)
            listing = {"stamp": stamp, "members": [member.fields() for member in members]}
            memo.write_json(listing)
        return [
            Source.from_fields(member | {"name": file.name + member["name"].removeprefix(archive.name)})
            for member in listing["members"]
        ]


def _named_places(argument: str) -> Iterator[tuple[str, Location]]:
    name, place = _named_place(argument)
    if not has_suffix(place.name, _LIST_SUFFIXES):
        yield name, place
        return
    for _, line in read_lines(place):
        if line.startswith("#"):
            continue
        path = line.strip('"')
        if re.match(r"([\w.-]+=)?(/|~|s3://)", path):
            yield _named_place(path)
        else:  # relative to the list, and named as written, so that cam1/0001.mp4 and cam2/0001.mp4 differ
            path = os.path.normpath(path.replace("\\", "/"))
            yield re.sub(r"^(\.\./)+", "", path), locate((place.parent / path).uri)


def _named_place(argument: str) -> tuple[str, Location]:
    """`north=/mnt/a/cctv` names a source. File names can hold `=` too, so a file that exists comes first."""
    named = re.fullmatch(r"([\w.-]+)=(.+)", argument)
    if (
        named
        and not os.path.lexists(argument)
        and (named[2].startswith("s3://") or os.path.lexists(locate(named[2]).uri))
    ):
        return named[1], locate(named[2])
    place = locate(argument)
    return place.name, place

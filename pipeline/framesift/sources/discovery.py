"""From what the user names to the files in it."""

import itertools
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from framesift.errors import UsageError
from framesift.files import Entry, Location, locate
from framesift.hashing import digest
from framesift.sources.archives import ARCHIVE_SUFFIXES, ArchiveListing
from framesift.sources.footage import Found, sort_out
from framesift.sources.source import Part, Source, as_text, has_suffix, is_stray
from framesift.sources.volumes import IN_PARTS, joining_volumes, whole_name
from framesift.user_files import read_lines

_LIST_SUFFIXES = (".txt", ".list", ".lst")
_OURS = re.compile(r"(\.framesift|report|recipes|models)/.*|.*\.(parquet|json|csv|md)")
_REPORT_CLIP = re.compile(r"/report/media/[0-9a-f]{32}\.mp4$")  # Other OUTs may lie among the footage too.


@dataclass(frozen=True)
class Discovery:
    listings: Location  # where archives' contents are remembered, so that a rerun opens none of them
    unpacked: Location
    out: str | None = None  # Our own files in this folder never count, by whatever link they are reached.

    def footage(self, arguments: Iterable[str]) -> Found:
        """Every video, once, in a stable order. A file that is named itself is one, whatever it holds."""
        return together(self.footage_in(name, place) for name, place in named_places(arguments))

    def footage_in(self, name: str, place: Location, entries: Iterable[Entry] | None = None) -> Found:
        """That of one source; or, if it is a folder, only among these of its files."""
        listed = self._entries(name, place, entries)
        files, memo = self._files(listed), self.listings / f"{digest(['verdicts', place.uri])}.json"
        is_named = [file.name for file in files] == [as_text(name)]
        found = Found(files) if is_named else sort_out(files, memo, self.unpacked)
        return replace(found, archived={entry.uri for entry in listed.values() if entry.archived})

    def with_suffix(self, argument: str, suffixes: tuple[str, ...]) -> list[Source]:
        """Such files, and the archives that cannot be listed."""
        files = [file for name, place in named_places([argument]) for file in self._files(self._entries(name, place))]
        return _distinct(file for file in files if has_suffix(file.name, suffixes + ARCHIVE_SUFFIXES))

    def _entries(self, name: str, place: Location, given: Iterable[Entry] | None = None) -> dict[str, Entry]:
        if entry := place.stat():
            prefix = name.removesuffix(place.name) if name.endswith(place.name) else None
            entries = {name: entry}
            if has_suffix(whole_name(place.name), ARCHIVE_SUFFIXES) and len(parts := _parts_beside(place)) > 1:
                entries = {name if prefix is None else prefix + each.relative: each for each in parts}
        else:
            listed = place.walk() if given is None else given
            entries = {f"{name}/{x.relative}".strip("/"): x for x in listed if not is_stray(x.relative)}
            if not entries and given is None and (place.remote or not os.path.isdir(place.uri)):
                raise UsageError(f"{place}: no such file or folder")
        return {name: entry for name, entry in entries.items() if not self.is_ours(entry.uri)}

    def _files(self, entries: dict[str, Entry]) -> list[Source]:
        files = [_as_source(name, entry) for name, entry in entries.items()]
        return [member for file in joining_volumes(files) for member in self._expand(file)]

    @cached_property
    def _out(self) -> str | None:
        return self.out and f"{self.out if locate(self.out).remote else os.path.realpath(self.out)}/"

    def is_ours(self, uri: str) -> bool:
        target = os.path.realpath(uri) if os.path.islink(uri) else uri
        inside = self._out and target.startswith(self._out) and _OURS.fullmatch(target.removeprefix(self._out))
        return bool(inside or _REPORT_CLIP.search(target))

    def _expand(self, file: Source) -> list[Source]:
        if file.problem or not has_suffix(file.uri, ARCHIVE_SUFFIXES):
            return [file]
        archive, memo = replace(file, name=file.uri.rpartition("/")[2]), self.listings / f"{digest(file.uri)}.json"
        listing = memo.read_json()
        if not listing or listing["stamp"] != file.stamp:
            members = [
                (each.name.removeprefix(archive.name), each.size, each.stamp, each.parts, each.problem)
                for each in ArchiveListing(archive, self.unpacked)
            ]
            memo.write_json(listing := {"stamp": file.stamp, "members": members})
        return [
            replace(
                file,
                name=file.name + path,
                uri=file.uri + path,
                size=size,
                stamp=stamp,
                problem=problem,
                parts=tuple(Part(*part) for part in parts),
            )
            for path, size, stamp, parts, problem in listing["members"]
        ]


def together(parts: Iterable[Found]) -> Found:
    videos, passed_over, archived = list[Source](), set[str](), set[str]()
    for part in parts:
        videos += part.videos
        passed_over.update(part.passed_over)
        archived.update(part.archived)
    return Found(_distinct(videos), sorted(passed_over.difference(video.uri for video in videos)), archived)


@contextmanager
def passing_discovery(out: str | None = None) -> Iterator[Discovery]:
    """One that remembers nothing, and writes only to a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="framesift-") as scratch:
        yield Discovery(locate(scratch) / "listings", locate(scratch) / "unpacked", out)


def _as_source(name: str, entry: Entry) -> Source:
    size, stamp, problem = entry.size, entry.stamp, entry.problem and f"unreachable: {entry.problem}"
    return Source(as_text(name), as_text(entry.uri), size, stamp, entry.uri, size, stamp, problem=problem)


def _distinct(sources: Iterable[Source]) -> list[Source]:
    first = {source.uri: source for source in reversed(list(sources))}
    return sorted(first.values(), key=lambda source: source.name)


def _parts_beside(place: Location) -> list[Entry]:
    """The files of an archive in parts, given any one of them."""
    if not (IN_PARTS.fullmatch(place.name) or (place.parent / f"{place.name[:-2]}01").stat()):
        return []
    names = [name for name in place.parent.children() if whole_name(name) == whole_name(place.name)]
    return [entry._replace(relative=name) for name in names if (entry := (place.parent / name).stat())]


def named_places(arguments: Iterable[str]) -> list[tuple[str, Location]]:
    named = [_named_place(argument) for argument in arguments]
    return [each for one in named for each in (_listed(one[1]) if has_suffix(one[1].name, _LIST_SUFFIXES) else [one])]


def _listed(file: Location) -> list[tuple[str, Location]]:
    places = []
    for _, line in read_lines(file):
        path = line.rstrip(",;\t ").strip('"')
        if re.match(r"([\w.-]+=)?(/|~|s3://)", path):
            places.append(_named_place(path))
        elif not line.startswith("#"):  # It is named as written, so that cam1/0001.mp4 and cam2/0001.mp4 differ.
            path = os.path.normpath(path.replace("\\", "/"))
            places.append((re.sub(r"^(\.\./)+", "", path), locate((file.parent / path).uri)))
    counts = Counter(name for name, _ in set(places))
    # Whole paths to files of one name are named from the first folder in which they differ.
    if clashing := [place.parent.uri.split("/") for name, place in places if counts[name] > 1 and name == place.name]:
        shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, zip(*clashing, strict=False))))
        return [
            ("/".join(place.uri.split("/")[shared:]) if counts[name] > 1 and name == place.name else name, place)
            for name, place in places
        ]
    return places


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

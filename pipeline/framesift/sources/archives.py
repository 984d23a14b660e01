"""Listing zips, tars and 7z archives, and the archives inside them."""

import itertools
import posixpath
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from framesift.errors import VideoError
from framesift.files import Location
from framesift.sources.decompressing import expansion_limit, expansion_refusal
from framesift.sources.reading import open_container
from framesift.sources.source import Part, Source, as_text, has_suffix, is_stray
from framesift.sources.volumes import IN_PARTS, single_disk
from framesift.sources.window import Window

MAX_DEPTH = 5
MAX_INNER_ARCHIVES = 10_000
_COMPRESSED_TARS: dict[Literal["gz", "bz2", "xz"], tuple[str, ...]] = {
    "gz": (".tar.gz", ".tgz"),
    "bz2": (".tar.bz2", ".tbz2"),
    "xz": (".tar.xz", ".txz"),
}
_UNREADABLE = (".rar", ".tar.zst", ".tzst", ".zipx")
ARCHIVE_SUFFIXES = (".zip", ".tar", ".7z", *itertools.chain(*_COMPRESSED_TARS.values()), *_UNREADABLE)
_LISTING_BLOCK = 4096  # a tar's headers lie far apart, and what is between them is not needed


class Member(NamedTuple):
    name: str
    part: Part
    stamp: str
    problem: str | None = None


class ArchiveListing:
    """The files in one archive. What cannot be listed comes back as a source with a problem."""

    def __init__(self, archive: Source, unpacked: Location) -> None:
        self._archive, self._unpacked = archive, unpacked
        self._bytes_left, self._archives_left = expansion_limit(archive.size), MAX_INNER_ARCHIVES

    def __iter__(self) -> Iterator[Source]:
        return self._list(self._archive, depth=1)

    def _list(self, archive: Source, depth: int) -> Iterator[Source]:
        try:
            if depth > MAX_DEPTH or self._archives_left < 0:
                raise VideoError(f"archives may nest {MAX_DEPTH} deep and hold {MAX_INNER_ARCHIVES:,} others, no more")
            if has_suffix(archive.name, _UNREADABLE):
                raise VideoError("this kind of archive cannot be read; unpack it, or make it a zip, tar or 7z")
            for source in self._sources(archive):
                if IN_PARTS.fullmatch(source.name):
                    yield replace(
                        source, problem="an archive in parts cannot be read inside another; unpack the outer one"
                    )
                elif source.problem or not has_suffix(source.name, ARCHIVE_SUFFIXES):
                    yield source
                else:
                    self._archives_left -= 1
                    yield from self._list(source, depth + 1)
        except VideoError as error:
            lacking = archive.volumes and not archive.parts and not has_suffix(archive.volumes[-1].name, [".zip"])
            hint = f", or {archive.name}.{len(archive.volumes) + 1:03} is missing" if lacking else ""
            yield replace(archive, problem=f"{error}{hint}")

    def _sources(self, archive: Source) -> Iterator[Source]:
        for kind, suffixes in _COMPRESSED_TARS.items():
            if has_suffix(archive.name, suffixes):
                archive = replace(archive, parts=(*archive.parts, Part(kind, 0, archive.size, 0)))
        with open_container(archive, self._unpacked) as window:
            if archive.parts and archive.parts[-1].kind in _COMPRESSED_TARS and len(archive.parts) > 1:
                self._bytes_left -= window.size
            stamps: dict[str, list[str]] = {}
            if has_suffix(archive.name, [".7z"]):
                from framesift.sources import seven_zip  # This is slow to import.

                members: Iterable[Member] = [Member(*member) for member in seven_zip.members(window)]
                archive = replace(archive, parts=(*archive.parts, Part("7z", 0, archive.size, 0)))
            else:
                members = _zip_members(window, archive) if has_suffix(archive.name, [".zip"]) else _tar_members(window)
            for member in members:
                name = as_text(posixpath.normpath("/" + member.name.replace("\\", "/")).lstrip("/"))
                if is_stray(name):
                    continue
                versions = stamps.setdefault(name, [])
                if member.stamp not in versions:
                    versions.append(member.stamp)
                    yield self._source(archive, member, _numbered(name, len(versions)))

    def _source(self, archive: Source, member: Member, name: str) -> Source:
        problem = member.problem or (expansion_refusal() if member.part.size > self._bytes_left else None)
        self._bytes_left -= 0 if problem else member.part.size
        return replace(
            archive,
            name=f"{archive.name}/{name}",
            uri=f"{archive.uri}/{name}",
            size=member.part.size,
            stamp=member.stamp,
            parts=(*archive.parts, member.part),
            problem=problem,
        )


def _numbered(name: str, version: int) -> str:
    """An archive can hold different files under one name, and none of them may be lost."""
    stem, suffix = posixpath.splitext(name)
    return name if version == 1 else f"{stem} ({version}){suffix}"


def _zip_members(window: Window, archive: Source) -> Iterator[Member]:
    window, starts = single_disk(window, archive)
    try:
        listed = zipfile.ZipFile(window.buffered(_LISTING_BLOCK))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise VideoError(f"not a readable zip ({error}); it may have been cut off") from error
    # In a spanned zip, each offset counts from its own disk. zipfile counts them all from that of the directory.
    taken = max((start for start in starts if start <= listed.start_dir), default=0)
    for info in listed.infolist():
        if not info.filename.endswith("/"):
            offset = info.header_offset + (starts[info.volume] - taken if info.volume < len(starts) else 0)
            part = Part("zip", offset, info.compress_size, info.file_size, info.compress_type, info.CRC)
            problem = "it is encrypted; unpack the archive with its password first" if info.flag_bits & 1 else None
            yield Member(info.filename, part, f"{info.file_size}-{info.CRC}", problem)


def _tar_members(window: Window) -> Iterator[Member]:
    earlier: dict[str, Member] = {}
    try:
        with tarfile.open(fileobj=(file := window.buffered(_LISTING_BLOCK)), mode="r:") as tar:
            for info in tar:
                if info.isreg():
                    problem = "sparse tar members are not supported; unpack it first" if info.issparse() else None
                    part = Part("tar", info.offset_data, info.size, info.size)
                    earlier[info.name] = Member(info.name, part, f"{info.size}-{info.mtime}", problem)
                    yield earlier[info.name]
                elif info.islnk() and info.linkname in earlier:
                    yield earlier[info.linkname]._replace(name=info.name)
            file.seek(tar.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile stops quietly at a bad header
                raise tarfile.ReadError("no end mark")
    except tarfile.TarError as error:
        raise VideoError(f"the tar is damaged or cut off ({error}); later files in it cannot be found") from error

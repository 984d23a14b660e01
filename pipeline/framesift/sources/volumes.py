"""Archives that come in parts: cut up as `a.7z.001`, `a.7z.002`, or spanned as `a.z01`, `a.z02`, `a.zip`."""

import itertools
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from framesift.errors import VideoError
from framesift.hashing import digest
from framesift.sources.source import Source, Volume
from framesift.sources.window import Window

IN_PARTS = re.compile(r"(.+\.(?:zip|7z|tar|tgz|tar\.gz|tar\.bz2|tar\.xz))\.(\d{3,4})|(.+\.z)(\d{2,4})", re.IGNORECASE)
_END_RECORD, _ZIP64_LOCATOR = b"PK\5\6", b"PK\6\7"
_LOCATOR_BYTES = 20
_TAIL_BYTES = 1 << 10


def whole_name(path: str) -> str:
    """That of the archive which this file is a part of, or else its own."""
    if not (match := IN_PARTS.fullmatch(path)):
        return path
    return match[1] or match[3] + ("IP" if match[3].endswith("Z") else "ip")


def joining_volumes(files: Iterable[Source]) -> Iterator[Source]:
    """The files, with one source in the place of each archive's parts."""
    numbered, others = defaultdict[str, dict[int, Source]](dict), {}
    for file in files:
        if match := IN_PARTS.fullmatch(file.uri):
            numbered[whole_name(file.uri)][int(match[2] or match[4])] = file
        else:
            others[file.uri] = file
    for uri, parts in numbered.items():
        ordered = [parts[number] for number in sorted(parts)]
        first, name = ordered[0], uri.rpartition("/")[2]
        is_spanned = not first.uri.startswith(f"{uri}.")
        pattern = f"{name[:-2]}{{:02}}" if is_spanned else f"{name}.{{:03}}"
        missing = [pattern.format(number) for number in range(1, max(parts)) if number not in parts]
        if is_spanned and uri in others:
            ordered.append(others.pop(uri))
        elif is_spanned:
            missing.append(name)
        elif uri in others:  # The parts have been joined already, or that file is another archive.
            others |= {part.uri: part for part in ordered if others[uri].size != sum(each.size for each in ordered)}
            continue
        problems = [f"its part {each} is missing" for each in missing] + [x.problem for x in ordered if x.problem]
        volumes = tuple(Volume(part.file.rpartition("/")[2], part.size, part.stamp) for part in ordered)
        whole = replace(
            first, name=whole_name(first.name), uri=uri, volumes=volumes, problem=next(iter(problems), None)
        )
        yield replace(whole, size=sum(part.size for part in ordered), stamp=digest(volumes))
    yield from others.values()


def single_disk(window: Window, archive: Source) -> tuple[Window, list[int]]:
    """A zip as zipfile will list it, and where each of its disks starts if it is spanned."""
    file, origin = window.buffered(_TAIL_BYTES), max(0, window.size - _TAIL_BYTES)
    file.seek(origin)
    tail = bytearray(file.read())
    if (end := tail.rfind(_END_RECORD)) < 0 or not (last_disk := int.from_bytes(tail[end + 4 : end + 6], "little")):
        return window, []
    if len(volumes := archive.volumes) != last_disk + 1 or archive.parts:
        raise VideoError(f"its part {archive.name.rpartition('/')[2][:-2]}{max(1, len(volumes)):02} is missing")
    if tail[(locator := end - _LOCATOR_BYTES) :].startswith(_ZIP64_LOCATOR):  # zipfile refuses a Zip64 of many disks.
        struct.pack_into("<I", tail, locator + 4, 0)
        struct.pack_into("<I", tail, locator + 16, 1)

    def fetch(offset: int, length: int) -> bytes:
        file.seek(offset)
        return (
            file.read(max(0, min(length, origin - offset)))
            + tail[max(0, offset - origin) : max(0, offset + length - origin)]
        )

    return Window(fetch, window.size, window.remote), [0, *itertools.accumulate(each.size for each in volumes[:-1])]

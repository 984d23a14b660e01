"""Reading a source in place: a window on the outer file, with a copy only of what is compressed."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from framesift.errors import StorageError, VideoError
from framesift.files import Location, locate
from framesift.hashing import digest
from framesift.sources.decompressing import decompress
from framesift.sources.source import Part, Source
from framesift.sources.window import MIB, Fetch, Window, concatenated


def unpack_containers(source: Source, unpacked: Location, last_too: bool = False) -> None:
    """Unpack the compressed archives around a source, each once, into a folder that every worker can read."""
    for depth, part in enumerate(source.parts if last_too or source.pictures else source.parts[:-1]):
        copy = _copy_of(source, depth, unpacked)
        if part.compressed and not copy.stat():
            with _open(source, depth, unpacked) as outer, copy.writing() as path, path.open("wb") as file:
                if part.kind == "7z":
                    from framesift.sources import seven_zip  # This is slow to import.

                    seven_zip.unpack(outer, file)
                else:
                    file.writelines(decompress(outer.enter(part), part))


@contextmanager
def open_container(source: Source, unpacked: Location) -> Iterator[Window]:
    """Open an archive that is itself the source."""
    unpack_containers(source, unpacked, last_too=True)
    with _open(source, len(source.parts), unpacked) as window:
        yield window


@contextmanager
def open_source(source: Source, unpacked: Location, tick: Callable[[], None] = lambda: None) -> Iterator[Window]:
    """Open a source after `unpack_containers`. `tick` is called while a compressed member is copied out."""
    if source.problem:
        raise VideoError(source.problem)
    with ExitStack() as stack:
        if source.pictures:
            yield _pictures(source, stack.enter_context(_open(source, len(source.parts), unpacked)))
            return
        window = stack.enter_context(_open(source, max(0, len(source.parts) - 1), unpacked))
        for part in source.parts[-1:]:
            window = window.enter(part)
            if part.compressed:
                window = _spill(decompress(window, part), stack, tick)
        yield window


def read_head(source: Source, unpacked: Location, length: int) -> bytes:
    """A source's first bytes, without decompressing the rest of it."""
    unpack_containers(source, unpacked)
    with _open(source, max(0, len(source.parts) - 1), unpacked) as window:
        return _head(window, source.parts[-1] if source.parts else None, length)


def _head(window: Window, part: Part | None, length: int) -> bytes:
    window, head = window.enter(part) if part else window, b""
    if not (part and part.compressed):
        return window.buffered(max(length, 1)).read(length)
    for chunk in decompress(window, part):
        if len(head := head + chunk) > length:
            break
    return head[:length]


def _pictures(source: Source, archive: Window) -> Window:
    @lru_cache(maxsize=2)
    def picture(number: int) -> bytes:
        _, size, where = source.pictures[number]
        if isinstance(where, str):
            return (locate(source.file).parent / where).read_bytes()
        return _head(archive, where, size)

    sizes = [each.size for each in source.pictures]
    fetch = concatenated(sizes, lambda number, offset, length: picture(number)[offset : offset + length])
    window = Window(fetch, source.size, archive.remote)
    window.block_size = MIB // 4  # A large block would be thousands of requests, with no sign of life between them.
    return window


def _volumes(source: Source) -> Fetch:
    def fetch(number: int, offset: int, length: int) -> bytes:
        with (locate(source.file).parent / source.volumes[number].name).ranges() as read:
            return read(offset, length)

    return concatenated([volume.size for volume in source.volumes], fetch)


def _spill(chunks: Iterator[bytes], stack: ExitStack, tick: Callable[[], None]) -> Window:
    def fetch(offset: int, length: int) -> bytes:
        file.seek(offset)
        return file.read(length)

    try:
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        for chunk in chunks:
            file.write(chunk)
            tick()
        file.flush()
    except OSError as error:
        raise StorageError(f"cannot unpack it in {tempfile.gettempdir()}: {error.strerror}") from error
    window = Window(fetch, file.tell(), remote=False)
    window.is_copy = True
    return window


def _copy_of(source: Source, depth: int, unpacked: Location) -> Location:
    return unpacked / digest([source.file, source.file_stamp, source.volumes, source.parts[: depth + 1]])


@contextmanager
def _open(source: Source, depth: int, unpacked: Location) -> Iterator[Window]:
    """The bytes that the first `depth` parts lead to."""
    file, size, inner = locate(source.file), source.file_size, source.parts[:depth]
    if compressed := [index for index, part in enumerate(inner) if part.compressed]:
        file, inner = _copy_of(source, compressed[-1], unpacked), inner[compressed[-1] + 1 :]
        size = entry.size if (entry := file.stat()) else 0
    with ExitStack() as stack:
        try:
            if source.volumes and not compressed:
                window = Window(_volumes(source), sum(volume.size for volume in source.volumes), file.remote)
            else:
                window = Window(stack.enter_context(file.ranges()), size, file.remote)
            for part in inner:
                window = window.enter(part)
        except FileNotFoundError as error:
            raise StorageError(f"{file} has gone") from error
        yield window

"""Reading a source in place: a window on the outer file, with a copy only of what is compressed."""

import bz2
import gzip
import io
import lzma
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import inflate64

from framesift.errors import StorageError, VideoError
from framesift.files import Location, locate
from framesift.hashing import digest
from framesift.sources.source import Part, Source

MIB = 1 << 20
MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 1024 * MIB
_DEFLATE64 = 9
BAD_CHECKSUM = "its checksum does not match the one in the zip; download the archive again"


def expansion_limit(packed_size: int) -> int:
    return max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_size)


def expansion_refusal() -> str:
    return (
        f"the archive expands to over {MAX_EXPANSION} times its size and over 1 GiB; unpack it yourself if it is real"
    )


def _block_size(size: int, remote: bool) -> int:
    """Large enough that a bucket's latency is rare, small enough that seeks waste a few percent at most."""
    if not remote:
        return MIB // 4
    return max(size, 1) if size <= 32 * MIB else min(max(size // 256, MIB), 8 * MIB)


class Window(io.RawIOBase):
    """A stretch of a file, as a file."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, remote: bool, crc: int | None = None) -> None:
        self.size, self.remote = size, remote
        self._fetch, self._position = fetch, 0
        self.expected_crc, self._crc, self._summed, self._sum_end = crc, 0, 0, size
        self.block_size, self._blocks = _block_size(size, remote), dict[int, memoryview]()
        self.fetched = 0
        self.is_copy = False  # opening it again would mean decompressing it again
        self.fault: StorageError | None = None  # a decoder would take a failed read for the end of the video

    def enter(self, part: Part) -> "Window":
        """The bytes of a part, as they are packed."""
        start = part.offset
        if part.kind == "zip":
            header = self._fetch(start, 30)
            if len(header) < 30 or not header.startswith(b"PK\3\4"):
                raise VideoError("the zip is damaged where this file should start; download the archive again")
            start += 30 + sum(struct.unpack("<HH", header[26:]))
        if start + part.packed_size > self.size:
            raise VideoError("the archive ends in the middle of this file; download it again")
        crc = None if part.compressed else part.crc
        return Window(lambda offset, length: self._fetch(start + offset, length), part.packed_size, self.remote, crc)

    def buffered(self, block_size: int | None = None) -> io.BufferedReader:
        self.block_size, self._blocks = block_size or self.block_size, {}
        return io.BufferedReader(self, min(self.block_size, MIB // 16))

    def sum_only(self, start: int, end: int | None) -> None:
        """Restrict `crc32` to a range of bytes. Call it before any read."""
        self._summed, self._sum_end = start, self.size if end is None else end

    def crc32(self, tick: Callable[[], None] = lambda: None) -> int:
        """The checksum of the bytes, fetching only those that no read has passed over."""
        while self._summed < self._sum_end:
            self._block(self._summed // self.block_size)
            tick()
        return self._crc

    def verify(self, tick: Callable[[], None] = lambda: None) -> None:
        """Compare a stored zip member with its checksum."""
        if self.expected_crc is not None and self.crc32(tick) != self.expected_crc:
            raise VideoError(BAD_CHECKSUM)

    def readinto(self, buffer: Any) -> int:
        start, length = self._position, min(len(buffer), self.size - self._position)
        if length <= 0:
            return 0
        number, offset = divmod(start, self.block_size)
        if length > self.block_size:
            self._sum(start, data := self._range(start, length))
        else:
            data = self._block(number)[offset : offset + length]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _sum(self, start: int, data: memoryview) -> None:
        if start <= self._summed < (end := min(start + len(data), self._sum_end)):
            self._crc, self._summed = zlib.crc32(data[self._summed - start : end - start], self._crc), end

    def _block(self, number: int) -> memoryview:
        """A few are kept, because a demuxer goes back and forth between a file's two ends."""
        start = number * self.block_size
        block = self._blocks.pop(number, None) or self._range(start, min(self.block_size, self.size - start))
        self._blocks = dict(list(self._blocks.items())[-3:]) | {number: block}
        self._sum(start, block)
        return block

    def _range(self, start: int, length: int) -> memoryview:
        try:
            data = self._fetch(start, length)
        except (StorageError, FileNotFoundError) as error:
            self.fault = StorageError(str(error))
            raise self.fault from error
        if len(data) < length:
            self.fault = StorageError("the file changed while it was being read")
            raise self.fault
        self.fetched += length
        return memoryview(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def close(self) -> None:
        """Stay open: buffers come and go, and the file belongs to whoever opened it."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def unpack_containers(source: Source, unpacked: Location, last_too: bool = False) -> None:
    """Unpack the compressed archives around a source, each once, into a folder that every worker can read."""
    for depth, part in enumerate(source.parts if last_too else source.parts[:-1]):
        copy = _copy_of(source, depth, unpacked)
        if part.compressed and not copy.stat():
            with _open(source, depth, unpacked) as outer, copy.writing() as path, path.open("wb") as file:
                file.writelines(_decompress(outer.enter(part), part))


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
        window = stack.enter_context(_open(source, max(0, len(source.parts) - 1), unpacked))
        for part in source.parts[-1:]:
            window = window.enter(part)
            if part.compressed:
                window = _spill(_decompress(window, part), stack, tick)
        yield window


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
    return unpacked / digest([source.file, source.file_stamp, source.parts[: depth + 1]])


@contextmanager
def _open(source: Source, depth: int, unpacked: Location) -> Iterator[Window]:
    """The bytes that the first `depth` parts lead to."""
    file, size, inner = locate(source.file), source.file_size, source.parts[:depth]
    if compressed := [index for index, part in enumerate(inner) if part.compressed]:
        file, inner = _copy_of(source, compressed[-1], unpacked), inner[compressed[-1] + 1 :]
        size = entry.size if (entry := file.stat()) else 0
    with ExitStack() as stack:
        try:
            window = Window(stack.enter_context(file.ranges()), size, file.remote)
            for part in inner:
                window = window.enter(part)
        except FileNotFoundError as error:
            raise StorageError(f"{file} has gone") from error
        yield window


def _decompress(packed: Window, part: Part) -> Iterator[bytes]:
    size, crc = 0, 0
    try:
        for chunk in _chunks(packed, part):
            size, crc = size + len(chunk), zlib.crc32(chunk, crc)
            if part.kind == "zip" and size > part.size:
                break
            if size > expansion_limit(packed.fetched):
                raise VideoError(expansion_refusal())
            yield chunk
    except (OSError, EOFError, ValueError, NotImplementedError, zlib.error, lzma.LZMAError) as error:
        raise VideoError(f"it cannot be decompressed ({error}); download the archive again") from error
    if part.kind == "zip" and (size, crc) != (part.size, part.crc):
        raise VideoError(BAD_CHECKSUM)


def _chunks(packed: Window, part: Part) -> Iterator[bytes]:
    file = packed.buffered()
    if part.kind != "zip":
        reader: Any = {"gz": gzip, "bz2": bz2, "xz": lzma}[part.kind].open(file)
        return iter(lambda: reader.read(MIB), b"")
    if part.zip_method == zipfile.ZIP_DEFLATED:
        inflate: Callable[[bytes], bytes] = zlib.decompressobj(-zlib.MAX_WBITS).decompress
        return map(inflate, iter(lambda: file.read(1 << 16), b""))
    if part.zip_method == _DEFLATE64:  # small steps: one byte can become 30,000
        return map(inflate64.Inflater().inflate, iter(lambda: file.read(1 << 12), b""))
    if part.zip_method == zipfile.ZIP_BZIP2:
        reader = bz2.open(file)  # noqa: SIM115
        return iter(lambda: reader.read(MIB), b"")
    if part.zip_method == zipfile.ZIP_LZMA:
        return map(zipfile.LZMADecompressor().decompress, iter(lambda: file.read(1 << 12), b""))  # type: ignore[attr-defined]
    raise VideoError(f"zip compression method {part.zip_method} is not supported; unpack the archive first")

"""A stretch of bytes anywhere, as a file that is fetched in blocks and summed up on the way."""

import bisect
import io
import itertools
import struct
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from framesift.errors import StorageError, VideoError
from framesift.sources.source import Part

MIB = 1 << 20
BAD_CHECKSUM = "its checksum does not match the one in the zip; download the archive again"
_BLOCKS_AHEAD = 2

Fetch = Callable[[int, int], bytes]  # From an offset and a length to those bytes.


def concatenated(sizes: Sequence[int], fetch: Callable[[int, int, int], bytes]) -> Fetch:
    """Several pieces as one. `fetch` is given a piece's number, and an offset and a length within it."""
    starts = [0, *itertools.accumulate(sizes)]

    def fetch_across(offset: int, length: int) -> bytes:
        numbers = range(
            bisect.bisect_right(starts, offset) - 1, min(len(sizes), bisect.bisect_left(starts, offset + length))
        )
        edges = [(n, max(offset, starts[n]), min(offset + length, starts[n + 1])) for n in numbers]
        return b"".join(fetch(number, low - starts[number], high - low) for number, low, high in edges if low < high)

    return fetch_across


@cache
def _fetchers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_BLOCKS_AHEAD)


def _block_size(size: int, remote: bool) -> int:
    """Large enough that a bucket's latency is rare, small enough that seeks waste a few percent at most."""
    if not remote:
        return MIB // 4
    return max(size, 1) if size <= 32 * MIB else min(max(size // 256, MIB), 8 * MIB)


class Window(io.RawIOBase):
    """A stretch of a file, as a file."""

    def __init__(self, fetch: Fetch, size: int, remote: bool, crc: int | None = None) -> None:
        self.size, self.remote = size, remote
        self._fetch, self._position = fetch, 0
        self.expected_crc, self._crc, self._summed, self._sum_end = crc, 0, 0, size
        self.block_size, self._blocks = _block_size(size, remote), dict[int, memoryview]()
        self.fetched = 0
        self._ahead, self._ahead_until = dict[tuple[int, int], Future[bytes]](), 0
        self.is_copy = False  # opening it again would mean decompressing it again
        self.fault: StorageError | None = None  # a decoder would take a failed read for the end of the video

    def enter(self, part: Part) -> "Window":
        """The bytes of a part, as they are packed."""
        start = part.offset
        if start < 0:
            raise VideoError("the archive's directory is damaged; download it again")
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

    def read_ahead(self, until: int | None) -> None:
        """From now on, fetch a bucket's next blocks while the current one is in use, up to that byte."""
        self._ahead_until = (until or self.size) if self.remote else 0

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
        if number not in self._blocks and number - 1 in self._blocks:
            self._look_ahead(start)
        block = self._blocks.pop(number, None) or self._range(start, min(self.block_size, self.size - start))
        self._blocks = dict(list(self._blocks.items())[-3:]) | {number: block}
        self._sum(start, block)
        return block

    def _look_ahead(self, start: int) -> None:
        self._ahead = {key: future for key, future in self._ahead.items() if key[0] >= start}
        for offset in range(start + self.block_size, self._ahead_until, self.block_size)[:_BLOCKS_AHEAD]:
            key = offset, min(self.block_size, self.size - offset)
            if key not in self._ahead and offset // self.block_size not in self._blocks:
                self._ahead[key] = _fetchers().submit(self._fetch, *key)

    def _range(self, start: int, length: int) -> memoryview:
        try:
            data = ahead.result() if (ahead := self._ahead.pop((start, length), None)) else self._fetch(start, length)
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

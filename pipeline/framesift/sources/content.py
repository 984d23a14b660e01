"""Telling files apart by their bytes."""

import hashlib
import io
import zlib
from collections.abc import Iterable
from functools import cache

from framesift.files import Location
from framesift.sources.reading import open_source, unpack_containers
from framesift.sources.source import Source
from framesift.sources.window import MIB

_SAMPLE_BYTES = MIB
FINGERPRINT_PROVES_BYTES = 2 * _SAMPLE_BYTES  # Up to this size, the two ends are the whole file.


def fingerprint(file: io.BufferedReader) -> str:
    """Equal for copies of a file: a hash of its size and both ends."""
    size = file.seek(0, io.SEEK_END)
    summed = hashlib.sha256(str(size).encode())
    for start in (max(0, size - _SAMPLE_BYTES), 0):
        file.seek(start)
        summed.update(file.read(_SAMPLE_BYTES))
    file.seek(0)
    return summed.hexdigest()[:32]


def joined_crc32(parts: Iterable[tuple[int, int]]) -> int:
    """The CRC-32 of consecutive stretches of bytes, given the CRC and the length of each.

    A CRC is linear: that of A + B is the XOR of those of A + Z, Z and B, where Z is zeros as long as B.
    """
    whole, zeros = 0, memoryview(bytes(MIB))
    for crc, length in parts:
        blank = 0
        for done in range(0, length, MIB):
            whole, blank = zlib.crc32(zeros[: length - done], whole), zlib.crc32(zeros[: length - done], blank)
        whole ^= blank ^ crc
    return whole


class Content:
    """A source's hashes, each read at most once and only if it is asked for."""

    def __init__(self, source: Source, unpacked: Location) -> None:
        self.source, self._unpacked = source, unpacked
        self.fingerprint, self.crc32 = cache(self._fingerprint), cache(self._crc32)

    def _fingerprint(self) -> str:
        unpack_containers(self.source, self._unpacked)
        with open_source(self.source, self._unpacked) as window:
            return fingerprint(window.buffered(_SAMPLE_BYTES))

    def _crc32(self) -> int:
        unpack_containers(self.source, self._unpacked)
        with open_source(self.source, self._unpacked) as window:
            return window.crc32()

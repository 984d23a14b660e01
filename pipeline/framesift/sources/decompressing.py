"""The bytes of what is compressed, within limits that a hostile archive cannot pass."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import inflate64

from framesift.errors import VideoError
from framesift.sources.source import Part
from framesift.sources.window import BAD_CHECKSUM, MIB, Window

MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 1024 * MIB
_DEFLATE64 = 9


def expansion_limit(packed_size: int) -> int:
    return max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_size)


def expansion_refusal() -> str:
    return (
        f"the archive expands to over {MAX_EXPANSION} times its size and over 1 GiB; unpack it yourself if it is real"
    )


def decompress(packed: Window, part: Part) -> Iterator[bytes]:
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

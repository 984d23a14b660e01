"""7z archives. Their members are usually compressed as one stream, so they are unpacked as one, end to end."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import py7zr
from py7zr.io import Py7zIO, WriterFactory

from framesift.errors import StorageError, VideoError
from framesift.sources.decompressing import expansion_limit, expansion_refusal
from framesift.sources.source import Part
from framesift.sources.window import Window


def members(window: Window) -> list[tuple[str, Part, str]]:
    """Each file's name, its place in what `unpack` writes, and its stamp."""
    with _opened(window) as (_, files):
        offsets = itertools.accumulate((each.uncompressed for each in files), initial=0)
        return [
            (
                each.filename,
                Part("tar", offset, each.uncompressed, each.uncompressed),
                f"{each.uncompressed}-{each.crc32}",
            )
            for each, offset in zip(files, offsets, strict=False)
        ]


def unpack(window: Window, target: IO[bytes]) -> None:
    with _opened(window) as (archive, files):
        archive.extractall(factory=_EndToEnd(target))
        if target.tell() != sum(each.uncompressed for each in files):
            raise VideoError("the 7z holds more or less than it says; unpack it yourself")


@contextmanager
def _opened(window: Window) -> Iterator[tuple[py7zr.SevenZipFile, list[Any]]]:
    window.seek(0)
    try:
        with py7zr.SevenZipFile(window.buffered()) as archive:
            if archive.needs_password():
                raise py7zr.PasswordRequired(None, "")
            files = [each for each in archive.list() if not each.is_directory]
            if sum(each.uncompressed for each in files) > expansion_limit(window.size):
                raise VideoError(expansion_refusal())
            yield archive, files
    except py7zr.PasswordRequired:
        raise VideoError("it is encrypted; unpack the archive with its password first") from None
    except (VideoError, StorageError):
        raise
    except Exception as error:  # Each of its codecs has errors of its own.
        if isinstance(error, OSError) and error.errno:
            raise
        raise VideoError(f"not a readable 7z ({error!s:.100}); it may be damaged or cut off") from error


class _EndToEnd(Py7zIO, WriterFactory):
    """The library writes one member after another, and all of them go to the same file."""

    def __init__(self, target: IO[bytes]) -> None:
        self._target = target

    def create(self, filename: str) -> Py7zIO:
        return self

    def write(self, s: bytes | bytearray) -> int:
        return self._target.write(s)

    def read(self, size: int | None = None) -> bytes:
        return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0

    def flush(self) -> None:
        self._target.flush()

    def size(self) -> int:
        return self._target.tell()

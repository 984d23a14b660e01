"""Files on local disk or S3 behind one type. A name is only ever a name: nothing here globs or parses it as a URI."""

import os
import re
from pathlib import Path

from framesift.errors import UsageError
from framesift.files.base import Entry, Location, in_parallel
from framesift.files.local import LocalLocation
from framesift.files.s3 import S3Location, expect_outages

__all__ = ["Entry", "LocalLocation", "Location", "cache_folder", "expect_outages", "in_parallel", "locate"]


def locate(path: str | os.PathLike[str]) -> Location:
    text = os.fspath(path)
    if text.startswith("s3://"):
        return S3Location(text.rstrip("/"))
    if scheme := re.match(r"(?:[\w.-]+=)?(?!s3:)(\w+)://", text):
        advice = "give a local path or an s3:// path, or follow a stream with `framesift watch`"
        raise UsageError(f"{scheme[1]}:// is not supported here; {advice}")
    return LocalLocation(os.path.abspath(os.path.expanduser(text)))


def cache_folder(topic: str) -> Path:
    """This machine's folder for downloads and other things that can be made again."""
    default = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "framesift"
    folder = Path(os.environ.get("FRAMESIFT_CACHE", default)) / topic
    folder.mkdir(parents=True, exist_ok=True)
    return folder

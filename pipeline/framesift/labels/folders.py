"""Annotations and splits that may be a file, or a folder or archive of files."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from framesift.arrays import runs
from framesift.errors import UsageError, VideoError
from framesift.files import Location, locate
from framesift.labels import splits
from framesift.labels.annotations import Annotation, read_annotations
from framesift.labels.names import classes_in_name
from framesift.labels.settings import EvaluationSettings
from framesift.sources.archives import ARCHIVE_SUFFIXES
from framesift.sources.discovery import Discovery
from framesift.sources.reading import open_source, unpack_containers
from framesift.sources.source import Source, has_suffix


class Files:
    """The files with a suffix in a folder or archive."""

    def __init__(self, path: str, suffix: str, scratch: Location) -> None:
        self._unpacked = scratch / "unpacked"
        self.sources = Discovery(scratch / "listings", self._unpacked).with_suffix(path, suffix)
        if not self.sources:
            raise UsageError(f"{path} holds no {suffix} files")

    def array(self, source: Source) -> Any:
        """Plain numbers only: nothing is ever unpickled."""
        try:
            unpack_containers(source, self._unpacked)
            with open_source(source, self._unpacked) as window:
                data = window.buffered().read()
                window.verify()
            array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        except (VideoError, ValueError, MemoryError) as error:
            raise UsageError(f"{source.name}: not a readable array of numbers ({error})") from None
        if array.dtype.kind not in "biuf" or not array.size:
            raise UsageError(f"{source.name}: it is empty, or does not hold numbers")
        if not np.isfinite(array).all():
            raise UsageError(f"{source.name}: it holds NaN or infinite values")
        return array


@contextmanager
def files_in(path: str, suffix: str) -> Iterator[Files]:
    with tempfile.TemporaryDirectory(prefix="framesift-") as scratch:
        yield Files(path, suffix, locate(scratch))


def inner_name(source: Source) -> str:
    """Without the name of the folder or archive that was given."""
    return source.name.partition("/")[2] or source.name


def _is_text_file(path: str) -> bool:
    return bool(locate(path).stat()) and not has_suffix(path, (*ARCHIVE_SUFFIXES, ".npy"))


def load_annotations(path: str, protocol: EvaluationSettings) -> list[Annotation]:
    if _is_text_file(path):
        return read_annotations(locate(path), protocol)
    with files_in(path, ".npy") as files:
        return [_from_mask(source, files.array(source)) for source in files.sources]


def _from_mask(source: Source, array: Any) -> Annotation:
    if array.size != len(np.atleast_1d(array.squeeze())) or not np.isin(array, (0, 1)).all():
        raise UsageError(f"{source.name}: a mask must be a 0 or 1 for each frame")
    intervals = tuple((int(start), int(end)) for start, end in runs(array.ravel() == 1))
    return Annotation(
        inner_name(source), source.name, intervals, classes=classes_in_name(source.name) or (), frames=array.size
    )


def load_split(path: str) -> list[str]:
    if _is_text_file(path):
        return splits.read_names(locate(path))
    with tempfile.TemporaryDirectory(prefix="framesift-") as scratch:
        if not (videos := Discovery(locate(scratch) / "listings", locate(scratch) / "unpacked").footage([path]).videos):
            raise UsageError(f"{path} holds no videos")
    return [source.name for source in videos if not has_suffix(source.name, ARCHIVE_SUFFIXES)]


def load_labels(path: str) -> dict[str, bool]:
    if _is_text_file(path):
        return splits.read_labels(locate(path))
    return {name: splits.label_in_name(name, path) for name in load_split(path)}

"""Annotations and splits that may be a file, or a folder or archive of files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from framesift.errors import UsageError, VideoError
from framesift.files import locate
from framesift.labels import matlab, splits
from framesift.labels.annotations import Annotation, from_mask, read_annotations
from framesift.labels.settings import EvaluationSettings
from framesift.sources.archives import ARCHIVE_SUFFIXES
from framesift.sources.discovery import Discovery, passing_discovery
from framesift.sources.reading import open_source, unpack_containers
from framesift.sources.source import Source, has_suffix
from framesift.sources.volumes import whole_name


class Files:
    """The files with one of these suffixes in a folder or archive."""

    def __init__(self, path: str, suffixes: tuple[str, ...], discovery: Discovery) -> None:
        self._unpacked, self.sources = discovery.unpacked, discovery.with_suffix(path, suffixes)
        if not self.sources:
            raise UsageError(f"{path} holds no {' or '.join(suffixes)} files")

    def read(self, source: Source) -> bytes:
        try:
            unpack_containers(source, self._unpacked)
            with open_source(source, self._unpacked) as window:
                data = window.buffered().read()
                window.verify()
        except VideoError as error:
            raise UsageError(f"{source.name} cannot be read ({error})") from None
        return data

    def array(self, source: Source) -> Any:
        """Plain numbers only: nothing is ever unpickled."""
        try:
            array = np.lib.format.read_array(io.BytesIO(self.read(source)), allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise UsageError(f"{source.name}: not a readable array of numbers ({error})") from None
        if array.dtype.kind not in "biuf" or not array.size:
            raise UsageError(f"{source.name}: it is empty, or does not hold numbers")
        if not np.isfinite(array).all():
            raise UsageError(f"{source.name}: it holds NaN or infinite values")
        return array


@contextmanager
def files_in(path: str, *suffixes: str) -> Iterator[Files]:
    with passing_discovery() as discovery:
        yield Files(path, suffixes, discovery)


def inner_name(source: Source) -> str:
    """Without the name of the folder or archive that was given."""
    return source.name.partition("/")[2] or source.name


def _is_text_file(path: str) -> bool:
    return bool(locate(path).stat()) and not has_suffix(whole_name(path), (*ARCHIVE_SUFFIXES, ".npy", ".mat"))


def load_annotations(path: str, protocol: EvaluationSettings) -> list[Annotation]:
    if _is_text_file(path):
        file = locate(path)
        return matlab.read_script(file) if has_suffix(path, [".m"]) else read_annotations(file, protocol)
    with files_in(path, ".npy", ".mat") as files:
        if masks := [each for each in files.sources if not has_suffix(each.name, [".mat"])]:
            return [from_mask(inner_name(each), each.name, files.array(each)) for each in masks]
        return [each for source in files.sources for each in matlab.read_mat(source.name, files.read(source))]


def load_split(path: str) -> list[str]:
    if _is_text_file(path):
        return splits.read_names(locate(path))
    with passing_discovery() as discovery:
        if not (videos := discovery.footage([path]).videos):
            raise UsageError(f"{path} holds no videos")
    return [source.name for source in videos if not has_suffix(source.name, ARCHIVE_SUFFIXES)]


def load_labels(path: str) -> dict[str, bool]:
    if _is_text_file(path):
        return splits.read_labels(locate(path))
    return {name: splits.label_in_name(name, path) for name in load_split(path)}

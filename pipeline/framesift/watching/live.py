"""A watch's streams: for each a recorder, and a preview of what it records."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock, Timeout

from framesift.errors import FramesiftError, StorageError
from framesift.extraction.plan import areas_by_video
from framesift.extraction.threads import Crew
from framesift.reviewing.incidents import Incident
from framesift.store import Store
from framesift.watching.memory import Memory
from framesift.watching.preview import Models, Preview
from framesift.watching.streams import Recorder, Stream

_REMEMBERED_PER_SECOND = 10  # This lasts for about four segments.
_CLOSING_SECONDS = 5


class Live:
    def __init__(self, streams: list[Stream], folder: Path, segment_seconds: float) -> None:
        self._streams, self._folder, self._seconds = streams, folder, segment_seconds
        self._crew, self._cleanup = Crew(), ExitStack()
        self._starting = threading.Lock()
        self._previews: dict[str, Preview] = {}
        self._latest: dict[str, tuple[str, str]] = {}
        self.sources = {f"{folder.name}/{each.name}": folder / each.name for each in streams}

    def __enter__(self) -> Self:
        """Recording begins at once, before the models have loaded."""
        with ExitStack() as stack:
            for stream in self._streams:
                stack.callback(self._lock(stream).release)
            stack.callback(self._crew.join, _CLOSING_SECONDS)
            stack.callback(self._crew.stop)
            for stream in self._streams:
                recorder = Recorder(stream, self._folder / stream.name, self._seconds, partial(self._begun, stream))
                stack.callback(recorder.stop)
                self._crew.start(recorder.run)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def preview(self, store: Store, models: Models, tell: Callable[[Incident], None]) -> None:
        size = round(_REMEMBERED_PER_SECOND * self._seconds * len(self._streams))
        for network in {each for each in models.networks.values() if size and each.scale.is_cpu}:
            network.encode = Memory(network.encode, size)  # type: ignore[method-assign]
            self._cleanup.callback(vars(network).pop, "encode", None)
        uris = {f"{name}/0.mkv": f"{folder}/0.mkv" for name, folder in self.sources.items()}
        cameras, areas = store.camera_of(uris), areas_by_video(store, uris)
        for stream, video in zip(self._streams, uris, strict=True):
            preview = Preview(models, cameras[video], areas[video], store.zone(), self._crew, tell)
            with self._starting:
                self._previews[stream.name] = preview
                if stream.name in self._latest:
                    preview.segments.put(self._latest[stream.name])
            self._crew.start(preview.run)

    def check(self) -> None:
        """Raise the error that has ended a recorder or a preview, if one has."""
        if self._crew.ended.done():
            self._crew.ended.result()

    def _begun(self, stream: Stream, path: str) -> None:
        with self._starting:
            self._latest[stream.name] = Path(path).relative_to(self._folder.parent).as_posix(), path
            if stream.name in self._previews:
                self._previews[stream.name].segments.put(self._latest[stream.name])

    def _lock(self, stream: Stream) -> BaseFileLock:
        try:  # Discovery passes over a name that begins so.
            (folder := self._folder / stream.name).mkdir(parents=True, exist_ok=True)
            return FileLock(folder / "._lock", timeout=0).acquire().lock
        except Timeout:
            raise FramesiftError(f"another watch is recording '{stream.name}' in {self._folder}") from None
        except OSError as error:
            raise StorageError(f"cannot record in {folder}: {error.strerror}") from error

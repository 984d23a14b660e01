"""Stills and short clips, cut from the sources."""

import io
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from framesift.errors import FramesiftError
from framesift.files import Location, locate
from framesift.hashing import digest
from framesift.sources.reading import open_source, unpack_containers
from framesift.sources.source import Source
from framesift.store import VideoRow
from framesift.video.pictures import Frame
from framesift.video.reader import open_video

_LONG_SIDE = 480
_CLIP_LEAD_SECONDS, _CLIP_SECONDS = 3, 7

Draw = Callable[[Image.Image], Image.Image | None]


class Media:
    """A folder of them. What is there already is kept, so it outlives its source."""

    def __init__(self, folder: Location, unpacked: Location) -> None:
        self._folder, self._unpacked = folder, unpacked
        self._present, self._used = set(folder.children()), set[str]()
        self.unavailable = 0  # asked for, but the source has gone or changed

    def picture(
        self, row: VideoRow, seconds: float | None, draw: Draw = lambda picture: picture, key: object = None
    ) -> str | None:
        """`draw` adds to the picture, or gives None for no picture. `key` stands for what it draws."""
        return self._file(row, seconds, "jpg", 0, lambda frames: _still(next(frames), draw), key)

    def clip(self, row: VideoRow, seconds: float | None) -> str | None:
        return self._file(row, seconds, "mp4", _CLIP_LEAD_SECONDS, _clip)

    def remove_unused(self) -> None:
        for name in self._present - self._used:
            (self._folder / name).remove()

    def _file(
        self,
        row: VideoRow,
        seconds: float | None,
        suffix: str,
        lead: float,
        encode: Callable[[Iterator[Frame]], bytes | None],
        key: object = None,
    ) -> str | None:
        if seconds is None or row.source is None:
            return None
        name = f"{digest([row.video, row.stamp, seconds, *filter(None, [key])])}.{suffix}"
        if name not in self._present:
            try:
                with self._frames(Source.from_json(row.source), max(0, seconds - lead)) as frames:
                    data = encode(frames)
            except (FramesiftError, av.FFmpegError, StopIteration):
                self.unavailable += 1
                return None
            if data is None:
                return None
            (self._folder / name).write_bytes(data)
            self._present.add(name)
        self._used.add(name)
        return f"{self._folder.name}/{name}"

    @contextmanager
    def _frames(self, source: Source, seconds: float) -> Iterator[Iterator[Frame]]:
        if not (entry := locate(source.file).stat()) or entry.stamp != source.file_stamp:
            raise FramesiftError(f"{source.file} has gone or changed")
        unpack_containers(source, self._unpacked)
        with open_source(source, self._unpacked) as window:
            file = window.buffered()
            with open_video(file) as video:
                if frames := video.frames_near(seconds):
                    yield _from(frames, seconds)
                    return
            file.seek(0)
            with open_video(file) as video:
                yield _from(video.frames(), seconds)


def _from(frames: Iterator[Frame], seconds: float) -> Iterator[Frame]:
    """The frames from that time on; the last one, if the time lies beyond it."""
    for frame in frames:
        if frame.seconds >= seconds - 1e-6:
            break
    yield frame
    yield from frames


def _small(frame: Frame) -> tuple[int, int]:
    """Even sides, as H.264 wants."""
    size = frame.display.size(frame.decoded)
    width, height = (max(2, round(side * min(1, _LONG_SIDE / max(size)) / 2) * 2) for side in size)
    return width, height


def _still(frame: Frame, draw: Draw) -> bytes | None:
    if (picture := draw(Image.fromarray(frame.rgb()).resize(_small(frame)))) is None:
        return None
    picture.save(file := io.BytesIO(), "JPEG", quality=82)
    return file.getvalue()


def _clip(frames: Iterator[Frame]) -> bytes:
    first, file, shown = next(frames), io.BytesIO(), -1
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "26"})
        stream.width, stream.height = size = _small(first)
        for frame in itertools.chain([first], frames):
            if frame.seconds > first.seconds + _CLIP_SECONDS:
                break
            if (tick := round((frame.seconds - first.seconds) * 30)) > shown:
                picture = av.VideoFrame.from_ndarray(
                    np.ascontiguousarray(frame.display.rgb(frame.decoded, size)), "rgb24"
                )
                picture.pts, picture.time_base, shown = tick, Fraction(1, 30), tick
                container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return file.getvalue()

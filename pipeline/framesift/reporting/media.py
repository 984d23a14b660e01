"""Stills and short clips, cut from the sources."""

import io
from collections.abc import Callable, Sequence

from PIL import Image

from framesift.errors import FramesiftError
from framesift.files import Location
from framesift.hashing import digest
from framesift.reviewing.encoding import PREVIEW, fitted_size, write_mp4
from framesift.reviewing.footage import Stretch, frames_from
from framesift.store import VideoRow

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
        """`key` stands for what `draw` adds."""
        if seconds is None or row.source is None:
            return None
        return self._file(
            [row.video, row.stamp, seconds, key], "jpg", lambda: still(row, seconds, self._unpacked, draw)
        )

    def clip(self, stretches: Sequence[Stretch]) -> str | None:
        def encode() -> bytes:
            for _ in write_mp4(stretches, self._unpacked, file := io.BytesIO(), PREVIEW):
                pass
            return file.getvalue()

        return self._file(
            [(x.row.video, x.row.stamp, x.start_seconds, x.end_seconds) for x in stretches], "mp4", encode
        )

    def remove_unused(self) -> None:
        for name in self._present - self._used:
            (self._folder / name).remove()

    def _file(self, key: object, suffix: str, encode: Callable[[], bytes | None]) -> str | None:
        if (name := f"{digest(key)}.{suffix}") not in self._present:
            try:
                data = encode()
            except FramesiftError:
                self.unavailable += 1
                return None
            if data is None:
                return None
            (self._folder / name).write_bytes(data)
            self._present.add(name)
        self._used.add(name)
        return f"{self._folder.name}/{name}"


def still(row: VideoRow, seconds: float, unpacked: Location, draw: Draw) -> bytes | None:
    """A JPEG. `draw` adds to the picture, or gives None for no picture."""
    with frames_from(row, seconds, unpacked) as frames:
        frame = next(frames)
        picture = draw(Image.fromarray(frame.rgb()).resize(fitted_size(frame, PREVIEW.long_side)))
    if picture is None:
        return None
    picture.save(file := io.BytesIO(), "JPEG", quality=82)
    return file.getvalue()

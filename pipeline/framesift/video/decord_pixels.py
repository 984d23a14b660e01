"""decord's pixels on PyAV's timeline, to reproduce features that others made with decord."""

import io
import shutil
import tempfile
from collections.abc import Iterator

from framesift.errors import VideoError
from framesift.video.pictures import Frame
from framesift.video.reader import Video

_WAY_OUT = "use the default decoder for it"


def decord_frames(video: Video, file: io.BufferedReader) -> Iterator[Frame]:
    import decord

    if video.format == "mpegts":
        raise VideoError(f"decord returns wrong frames for MPEG-TS; {_WAY_OUT}")
    if any(entry.is_discard for entry in video.stream.index_entries):
        raise VideoError(f"decord returns wrong frames for a file with an edit list; {_WAY_OUT}")
    with tempfile.NamedTemporaryFile() as copy:  # given a file object, decord would hold it all in memory
        position = file.tell()
        file.seek(0)
        shutil.copyfileobj(file, copy)
        copy.flush()
        file.seek(position)
        try:
            reader, count = decord.VideoReader(copy.name, num_threads=1), 0
            for count, frame in enumerate(video.frames(), start=1):  # noqa: B007
                frame.pixels = reader.next().asnumpy()
                yield frame
        except (decord.DECORDError, RuntimeError, StopIteration) as error:
            raise VideoError(f"decord cannot read it; {_WAY_OUT}") from error
        if count != len(reader):
            raise VideoError(f"decord counts {len(reader)} frames where there are {count}; {_WAY_OUT}")

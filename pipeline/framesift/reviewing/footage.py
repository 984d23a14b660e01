"""Going back to the footage behind an incident."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from framesift.errors import FramesiftError, UsageError, VideoError
from framesift.files import Location, locate
from framesift.reviewing.incidents import Incident
from framesift.sources.content import Content
from framesift.sources.reading import open_source, unpack_containers
from framesift.sources.source import ASSUMED_FPS, Source
from framesift.store import VideoRow

if TYPE_CHECKING:
    from framesift.video.pictures import Frame

AROUND_SECONDS = 3
_NAMES_ERR_SECONDS = 1.5  # Files that overlap by less may only seem to, since their names give whole seconds.


class ExpiredError(FramesiftError):
    """The footage behind some results is no longer where it was."""


class Stretch(NamedTuple):
    row: VideoRow
    start_seconds: float
    end_seconds: float
    needed: bool = True  # Otherwise it only leads up to the incident, or follows it.


def stretches_around(incident: Incident, rows: Mapping[str, VideoRow], around: float) -> list[Stretch]:
    """`rows` has the incident's videos, and those of its camera within `around` seconds of it."""
    first = incident.events[0]
    if first.start_seconds is None or first.end_seconds is None or rows[first.video].source is None:
        raise UsageError(f"{first.video} was imported as numbers, so there is no footage of it")
    if not (incident.start_time and incident.end_time):
        row = rows[first.video]
        return [Stretch(row, max(0, first.start_seconds - around), min(first.end_seconds + around, row.end_seconds))]
    start, end, stretches = incident.start_time.timestamp() - around, incident.end_time.timestamp() + around, []
    shown_until = start
    for origin, video in sorted((row.start_time.timestamp(), video) for video, row in rows.items() if row.start_time):
        repeats = shown_until - origin > _NAMES_ERR_SECONDS
        begin, stop = max(0, (shown_until if repeats else start) - origin), min(end - origin, rows[video].end_seconds)
        if begin < stop:
            stretches.append(Stretch(rows[video], round(begin, 3), round(stop, 3), video in incident.videos))
            shown_until = origin + stop
    return stretches


def source_of(row: VideoRow, unpacked: Location) -> Source:
    """The video's file, if it still holds the footage that was scored."""
    source = Source.from_json(row.source or "")
    if not (entry := locate(source.file).stat()):
        raise ExpiredError(f"the footage of {row.video} has expired, or was moved: {source.file} is gone")
    if entry.stamp != source.file_stamp:
        content = Content(source, unpacked)
        same = entry.size == source.file_size and content.fingerprint() == row.fingerprint
        if not (same and row.crc32 in (None, content.crc32())):
            raise ExpiredError(f"the footage of {row.video} has expired: {source.file} holds other footage now")
    return source


@contextmanager
def frames_from(row: VideoRow, seconds: float, unpacked: Location) -> Iterator[Iterator["Frame"]]:
    import av  # Listing incidents needs no decoder.

    from framesift.video.reader import open_video
    from framesift.video.sequences import PictureSequence

    unpack_containers(source := source_of(row, unpacked), unpacked)
    try:
        with open_source(source, unpacked) as window:
            file = window.buffered()
            if source.pictures:
                yield _from(PictureSequence(file, source.places, row.fps or ASSUMED_FPS).frames(seconds), seconds)
                return
            with open_video(file, track=source.track) as video:
                if frames := video.frames_near(seconds, row.end_seconds):
                    yield _from(frames, seconds)
                    return
            with open_video(file, track=source.track) as video:
                yield _from(video.frames(), seconds)
    except av.FFmpegError as error:
        raise VideoError(f"{row.video} cannot be decoded: {error.strerror}") from error


def _from(frames: Iterator["Frame"], seconds: float) -> Iterator["Frame"]:
    """The frames from that time on; the last one, if the time lies beyond it."""
    for frame in frames:
        if frame.seconds >= seconds - 1e-6:
            break
    yield frame
    yield from frames

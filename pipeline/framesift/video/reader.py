"""Decoding one video in order, and noticing damage that the decoder passes over."""

import io
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

import av
from av.stream import Discard, Disposition

from framesift.console import clock
from framesift.errors import VideoError
from framesift.video.clock import Clock
from framesift.video.pictures import MAX_PIXELS, Display, Frame, check_size

# No playlist, concatenation or image-sequence format: those open other files and URLs.
_FORMATS = "asf,avi,dhav,dv,flv,h264,hevc,ivf,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg,rm,yuv4mpegpipe"
_RAW_STREAMS = ("h264", "hevc", "m4v", "mjpeg", "mpegvideo")
_STATED_DURATION = ("asf", "flv", "matroska")


@dataclass(frozen=True)
class EntryPoint:
    """A keyframe to start from."""

    position: int  # in bytes
    timestamp: int
    packets_before: int
    origin: int  # the timestamp of frame 0


@contextmanager
def open_video(file: io.BufferedReader, tick: Callable[[], None] = lambda: None) -> Iterator["Video"]:
    """`tick` is called for every packet, as a sign of life."""
    head = file.read(4096)
    if not head:
        raise VideoError("the file is empty")
    file.seek(0)
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none", "max_pixels": str(2 * MAX_PIXELS)}
    try:
        container = av.open(_Seekable(file), "r", options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        if head[4:8] == b"ftyp":
            raise VideoError("no moov atom; the recording was probably cut off before it was closed") from error
        raise VideoError("not a video in a supported format (playlists are never followed)") from error
    with container:
        yield Video(container, head, tick)


class _Seekable:
    """A file without a name, so that its content alone decides the format. FFmpeg wants -1 from a bad seek."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.read, self.tell, self._file = file.read, file.tell, file

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return -1 if whence == io.SEEK_SET and offset < 0 else self._file.seek(offset, whence)


class Video:
    def __init__(self, container: av.container.InputContainer, head: bytes, tick: Callable[[], None]) -> None:
        streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
        if not streams:
            raise VideoError("it has no video stream")
        self.stream = max(streams, key=lambda stream: (stream.frames != 1, -stream.index))  # not a cover picture
        if self.stream.codec_context is None:
            raise VideoError("its video codec is unknown or encrypted")
        self.format = container.format.name.partition(",")[0]
        self.damage: str | None = None  # the first sign of it
        self.size = (self.stream.width, self.stream.height)  # as shown, once a frame is out
        self._container, self._head, self._tick = container, head, tick
        if self.stream.width:
            check_size(*self.size)
        self.stream.codec_context.thread_count = 1  # there is a process for each core already
        self.stream.codec_context.options = {"max_pixels": str(2 * MAX_PIXELS)}
        self._time_base = Fraction(self.stream.time_base or 1)
        self.clock = Clock(self._time_base, float(1 / Fraction(self.stream.guessed_rate or 25)))
        if self.format == "mov":  # the sound may be far from the pictures, and need not be fetched
            for stream in container.streams:
                stream.discard = Discard.default if stream is self.stream else Discard.all

    @property
    def recorded_at(self) -> datetime | None:
        with suppress(ValueError):
            moment = datetime.fromisoformat(self._container.metadata.get("creation_time", ""))
            return moment.replace(tzinfo=moment.tzinfo or UTC) if moment.year > 1970 else None
        return None

    def frames(self, entry: EntryPoint | None = None) -> Iterator[Frame]:
        """Frames in display order, from the first or from a keyframe. Damage is noted and passed over."""
        index, display, first_timestamp = entry.packets_before if entry else 0, None, None
        if entry:
            self.clock.origin = entry.origin
            self._container.seek(entry.timestamp, stream=self.stream)
        for packet in self._packets(entry):
            if entry and packet and packet.pts is not None:
                first_timestamp = packet.pts if first_timestamp is None else first_timestamp
                index += packet.pts < first_timestamp and not packet.is_discard  # shown before the keyframe
            for decoded in self._decode(packet):
                # AVI stores no display times, and FFmpeg's guesses at them come out of order.
                timestamp = decoded.dts if self.format == "avi" else decoded.pts
                if first_timestamp is not None and timestamp is not None and timestamp < first_timestamp:
                    continue
                if display is None:
                    display = Display(decoded, Fraction(self.stream.sample_aspect_ratio or 1))
                    self.size = display.size(decoded)
                seconds = self.clock.seconds(timestamp, 0 if self.format == "avi" else decoded.duration)
                if decoded.is_corrupt:
                    self._note_damage()
                yield Frame(index, seconds, decoded, display)
                index += 1
        if display is None:
            raise VideoError(f"no frame could be decoded; the {self.stream.codec_context.name} data is damaged")

    def frames_near(self, seconds: float) -> Iterator[Frame] | None:
        """Frames from a keyframe before `seconds`, to show; their `index` means nothing. None if no seek gets there."""
        next(self.frames())
        if (origin := self.clock.origin) is None or self.format in _RAW_STREAMS:
            return None
        for margin in (0, 5, 60):  # without an index, a seek can land after the last keyframe before it
            self.clock = Clock(self._time_base, self.clock.step_seconds, origin)
            with suppress(av.FFmpegError, VideoError):
                self._container.seek(origin + round(max(0, seconds - margin) / self._time_base), stream=self.stream)
                frames = self.frames()
                if (first := next(frames)).seconds <= seconds:
                    return itertools.chain([first], frames)
        return None

    def _decode(self, packet: Any) -> list[av.VideoFrame]:
        try:
            return self.stream.codec_context.decode(packet)
        except av.FFmpegError:
            self._note_damage()
            return []

    def _packets(self, entry: EntryPoint | None) -> Iterator[Any]:
        """Packets from the first keyframe on, and then None, which drains the decoder."""
        started, count, reached = False, 0, 0.0
        packet: Any
        try:
            for packet in self._container.demux():
                self._tick()
                if packet.pts is not None and self.format in _STATED_DURATION:
                    reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index != self.stream.index or not packet.size:
                    continue
                count += 1
                started = started or (packet.pos == entry.position if entry else packet.is_keyframe)
                if started:
                    if packet.is_corrupt:
                        self._note_damage()
                    yield packet
        except av.FFmpegError:
            self._note_damage()
        yield None
        if self._is_cut_off(count if entry is None else None, reached):
            self.damage = f"the file is cut off after {clock(self.clock.end_seconds)}; what comes before was read"

    def _is_cut_off(self, packets: int | None, reached_seconds: float) -> bool:
        """Frame counts in headers are often wrong, so each format is asked what it does know."""
        size = self._container.size or 0
        if self.format == "mov":
            last = self.stream.index_entries[-1:]
            return packets is not None and any(entry.pos + entry.size > size for entry in last)
        if self.format == "avi":
            return size < int.from_bytes(self._head[4:8], "little") < 0xFFFFFFFF
        stated = (self._container.duration or 0) / av.time_base
        return self.format in _STATED_DURATION and reached_seconds + 0.5 + self.clock.step_seconds < stated

    def _note_damage(self) -> None:
        self.damage = self.damage or f"damaged near {clock(self.clock.end_seconds)}; frames there are missing or wrong"

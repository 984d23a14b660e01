"""Decoding one video in order, and noticing damage that the decoder passes over."""

import io
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.codec.context import Flags
from av.stream import Discard, Disposition

from framesift.console import clock
from framesift.errors import VideoError
from framesift.files.growing import Growing
from framesift.video.clock import Clock, has_pause
from framesift.video.pictures import MAX_PIXELS, Display, Frame, check_size
from framesift.video.sampling import Sampling, UndecodedError
from framesift.video.skipping import CODECS, Skipped, skipping_still
from framesift.video.unused import Picture, Unused

_RAW_STREAMS = ("h264", "hevc", "m4v", "mjpeg", "mpegvideo")
# No playlist, concatenation or image-sequence format: those open other files and URLs.
_FORMATS = ",".join(_RAW_STREAMS) + ",asf,avi,dhav,dv,flv,hxvs,ivf,matroska,mov,mpeg,mpegts,mxf,ogg,rm,yuv4mpegpipe"
_OPTIONS = {
    "format_whitelist": _FORMATS,
    "protocol_whitelist": "none",
    "max_pixels": str(2 * MAX_PIXELS),
    "correct_ts_overflow": "0",  # FFmpeg would take a clock that restarts for one that wraps a day later.
}
_STATED_DURATION = ("asf", "flv", "matroska")
_SEEK_EARLY_SECONDS = 2  # Without an index, a seek can land a little late.
_PACKETS_FORESEEN = 12
_JOIN_PACKETS = 2  # A demuxer's complaint about a join lands on a packet at most this far before it.
_FEWEST_FRAMES_PER_PACKET = 0.9


@dataclass(frozen=True)
class EntryPoint:
    """A keyframe to start from."""

    position: int  # in bytes
    timestamp: int
    packets_before: int
    origin: int  # the timestamp of frame 0


@contextmanager
def open_video(
    file: io.BufferedReader, tick: Callable[[], None] = lambda: None, track: int | None = None
) -> Iterator["Video"]:
    """`tick` is called for every packet, as a sign of life. Without a `track`, the largest is read."""
    file.seek(0)
    head = file.read(4096)
    if not head:
        raise VideoError("the file is empty")
    file.seek(0)
    # The raw reader finds JPEGs among any HTTP headers, and where a saved stream stops makes no difference to it.
    is_jpegs = head.startswith(b"\xff\xd8\xff") or b"image/jpeg" in head.partition(b"\0")[0].lower()
    try:
        container = av.open(
            _Seekable(file), "r", "mjpeg" if is_jpegs else None, dict(_OPTIONS), metadata_errors="replace"
        )
    except av.FFmpegError as error:
        if head[4:8] == b"ftyp":
            raise VideoError("no moov atom; the recording was probably cut off before it was closed") from error
        raise VideoError("not a video in a supported format (playlists are never followed)") from error
    with container:
        yield Video(container, head, tick, track)


@contextmanager
def open_growing(file: Growing, tick: Callable[[], None]) -> Iterator["Video"]:
    options = _OPTIONS | {"fpsprobesize": "0", "analyzeduration": "200000"}  # Probing would wait for seconds of it.
    with av.open(file, "r", "matroska", options, metadata_errors="replace") as container:
        yield Video(container, b"", tick, None)


class _Seekable:
    """A file without a name, so that its content alone decides the format. FFmpeg wants -1 from a bad seek."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.read, self.tell, self._file = file.read, file.tell, file

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return -1 if whence == io.SEEK_SET and offset < 0 else self._file.seek(offset, whence)


def _rank(stream: av.VideoStream) -> tuple[bool, int, int]:
    """A main stream comes before a sub-stream, and both before a cover picture."""
    return stream.frames != 1, stream.width * stream.height if stream.codec_context else -1, -stream.index


class Video:
    def __init__(
        self, container: av.container.InputContainer, head: bytes, tick: Callable[[], None], track: int | None
    ) -> None:
        streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
        if not (wanted := [stream for stream in streams if track in (None, stream.index)]):
            raise VideoError("it has no video stream")
        self.stream = max(wanted, key=_rank)
        if self.stream.codec_context is None:
            raise VideoError("its video codec is unknown or encrypted")
        moving = [each for each in streams if each.frames != 1 and each.codec_context and each.width]
        self.tracks = [each.index for each in sorted(moving, key=_rank, reverse=True)]
        self.format = container.format.name.partition(",")[0]
        self.damage: str | None = None  # the first sign of it
        self.size = (self.stream.width, self.stream.height)  # as shown, once a frame is out
        self._container, self._head, self._tick = container, head, tick
        self._packets_read, self._cut_off = 0, False
        if self.stream.width:
            check_size(*self.size)
        self.stream.codec_context.thread_count = 1  # there is a process for each core already
        self.stream.codec_context.options = {"max_pixels": str(2 * MAX_PIXELS)}
        if self.stream.codec_context.name == "hevc":  # After one lost packet it would drop all up to a keyframe.
            self.stream.codec_context.flags |= Flags.output_corrupt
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

    @property
    def stated_seconds(self) -> float:
        """What the headers say, which may be wrong; 0 if they do not."""
        return float((self.stream.duration or 0) * self._time_base) or (self._container.duration or 0) / av.time_base

    def entry_points(self) -> tuple[list[EntryPoint], int]:
        """The keyframes and the number of frames; no keyframes if times in the video depend on earlier ones.

        Only MP4 and MOV list every frame up front. Other formats are read through, without decoding.
        """
        if self.format == "mov":
            next(self.frames())
            listed = [(x.pos, x.timestamp, x.is_keyframe) for x in self.stream.index_entries if not x.is_discard]
            origin = self.clock.origin
        else:
            listed = [(packet.pos, packet.pts, packet.is_keyframe) for packet in self._packets(None)]
            origin = listed[0][1] if listed else None
        stamps = [timestamp for _, timestamp, is_keyframe in listed if is_keyframe]
        if origin is None or any(timestamp is None for _, timestamp, _ in listed) or stamps != sorted(stamps):
            return [], 0
        if has_pause(np.sort([timestamp for _, timestamp, _ in listed]) * float(self._time_base)):
            return [], 0
        return [EntryPoint(at, stamp, n, origin) for n, (at, stamp, is_key) in enumerate(listed) if is_key], len(listed)

    def frames(
        self,
        entry: EntryPoint | None = None,
        exact: Sequence[range] | None = None,
        samplings: Sequence[Sampling] = (),
        drops_unused: bool = False,
    ) -> Iterator[Frame]:
        """Frames in display order, from the first or from a keyframe. Damage is noted and passed over.

        Given the only frames that must be `exact`, it decodes less. If all the `samplings` hold pictures, a still
        stretch shows its keyframe's throughout. With `drops_unused`, frames that they do not pick may stand in.
        """
        first = index = entry.packets_before if entry else 0
        display, first_timestamp = None, None
        if entry:
            self.clock.origin = entry.origin
            early = max(entry.origin, entry.timestamp - round(_SEEK_EARLY_SECONDS / self._time_base))
            self._container.seek(entry.timestamp if self.format == "mov" else early, stream=self.stream)
        steps, unused, dropped = self._foreseen(self._packets(entry)), Unused(samplings, exact or ()), False
        if exact is not None and self.format != "avi" and self.stream.codec_context.name in CODECS:
            if drops_unused and self.stream.codec_context.has_b_frames:
                steps = unused.foreseeing(steps, first, entry.origin if entry else None)
            if all(sampling.holds for sampling in samplings):
                steps = skipping_still(steps, self.stream, first, exact)
        for step in itertools.chain(steps, [None]):
            if entry and isinstance(step, av.Packet) and step.pts is not None:
                first_timestamp = step.pts if first_timestamp is None else first_timestamp
                index += step.pts < first_timestamp and not step.is_discard  # shown before the keyframe
            for (decoded, timestamp, duration), stands_in in unused.filled(self._pictures(step, unused), step is None):
                if first_timestamp is not None and timestamp is not None and timestamp < first_timestamp:
                    continue
                if display is None:
                    display = Display(decoded, Fraction(self.stream.sample_aspect_ratio or 1))
                    self.size = display.size(decoded)
                seconds = self.clock.seconds(timestamp, duration, decoded.key_frame)
                if decoded.is_corrupt:
                    self._note_damage()
                if (dropped := dropped or stands_in) and (self.damage or decoded.interlaced_frame):
                    raise UndecodedError  # Only decoding every packet shows which frames there are.
                yield Frame(index, seconds, decoded, display, self.clock.paused_at, stands_in)
                index += 1
        if display is None:
            raise VideoError(f"no frame could be decoded; the {self.stream.codec_context.name} data is damaged")
        if self._cut_off:
            self.damage = f"the file is cut off after {clock(self.clock.end_seconds)}; what comes before was read"
        expected = self._packets_read // (2 if decoded.interlaced_frame else 1)  # Each field may have a packet.
        if entry is None and index + 1 < _FEWEST_FRAMES_PER_PACKET * expected:
            self.damage = self.damage or f"only {index:,} of its {expected:,} frames could be decoded"

    def has_more_than(self, frames: int) -> bool:
        """Whether it has far more packets than that."""
        return frames + 1 < _FEWEST_FRAMES_PER_PACKET * self.count_packets()

    def count_packets(self) -> int:
        """Nothing is decoded."""
        return self.stream.frames or sum(1 for _ in self._packets(None))

    def frames_near(self, seconds: float, length_seconds: float) -> Iterator[Frame] | None:
        """Frames from a keyframe before `seconds`, to show; their `index` means nothing. None if no seek gets there."""
        next(self.frames())
        if (origin := self.clock.origin) is None or self.format in _RAW_STREAMS:
            return None
        if self.format != "mov" and self.stated_seconds + 1 < length_seconds:  # Its clock restarts on the way.
            return None
        for margin in (0, 5, 60):  # without an index, a seek can land after the last keyframe before it
            self.clock = Clock(self._time_base, self.clock.step_seconds, origin)
            with suppress(av.FFmpegError, VideoError):
                self._container.seek(origin + round(max(0, seconds - margin) / self._time_base), stream=self.stream)
                frames = self.frames()
                if (first := next(frames)).seconds <= seconds:
                    return itertools.chain([first], frames)
        return None

    def _pictures(self, step: "av.Packet[Any] | Skipped | None", unused: Unused) -> list[Picture]:
        """None drains the decoder, which can then go on from a keyframe."""
        if isinstance(step, Skipped):
            return [(step.picture, timestamp, duration) for timestamp, duration in step.times]
        self.stream.codec_context.skip_frame = "NONREF" if step and unused.may_drop(step) else "DEFAULT"
        try:
            decoded = self.stream.codec_context.decode(step)
        except av.FFmpegError:
            self._note_damage()
            decoded = []
        if step is None:
            self.stream.codec_context.flush_buffers()
        if self.format == "avi":  # AVI stores no display times, and FFmpeg's guesses at them come out of order.
            return [(each, each.dts, 0) for each in decoded]
        return [(each, each.pts, each.duration) for each in decoded]

    def _foreseen(self, packets: Iterator[Any]) -> Iterator[Any]:
        ahead = list(itertools.islice(packets, _PACKETS_FORESEEN))
        stamps = [each.dts if self.format == "avi" else each.pts for each in ahead]
        self.clock.foresee([stamp for stamp in stamps if stamp is not None])
        return itertools.chain(ahead, packets)

    def _packets(self, entry: EntryPoint | None) -> Iterator[Any]:
        """Packets from the first keyframe on."""
        started, reached, self._packets_read = False, 0.0, 0
        since_complaint: list[Any] = []
        packet: Any
        try:
            for packet in self._container.demux():
                self._tick()
                if packet.pts is not None and self.format in _STATED_DURATION:
                    reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index != self.stream.index or not packet.size:
                    continue
                self._packets_read += not packet.is_discard
                started = started or (packet.pos == entry.position if entry else packet.is_keyframe)
                if not started:
                    continue
                if since_complaint and self._is_join(since_complaint[-1], packet):
                    since_complaint = []
                elif since_complaint or packet.is_corrupt:
                    since_complaint.append(packet)
                if len(since_complaint) > _JOIN_PACKETS:
                    self._note_damage()
                    since_complaint = []
                yield packet
        except av.FFmpegError:
            self._note_damage()
        if since_complaint:
            self._note_damage()
        self._cut_off = self._is_cut_off(entry is None, reached)

    def _is_join(self, before: Any, after: Any) -> bool:
        """Where MPEG-TS segments meet, the demuxer's counters jump though nothing is missing."""
        if self.format != "mpegts" or not after.is_keyframe or None in (before.dts, after.dts):
            return False
        interval = float((after.dts - before.dts) * self._time_base)
        return interval < 1.5 * self.clock.step_seconds or self.clock.is_pause(interval)

    def _is_cut_off(self, from_start: bool, reached_seconds: float) -> bool:
        """Frame counts in headers are often wrong, so each format is asked what it does know."""
        size = self._container.size or 0
        if self.format == "mov":
            return from_start and any(entry.pos + entry.size > size for entry in self.stream.index_entries[-1:])
        if self.format == "avi":
            return size < int.from_bytes(self._head[4:8], "little") < 0xFFFFFFFF
        stated = (self._container.duration or 0) / av.time_base
        return self.format in _STATED_DURATION and reached_seconds + 0.5 + self.clock.step_seconds < stated

    def _note_damage(self) -> None:
        self.damage = self.damage or f"damaged near {clock(self.clock.end_seconds)}; frames there are missing or wrong"

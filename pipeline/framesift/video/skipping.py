"""Leaving undecoded what lies between two keyframes, where it can be shown that nothing happens there.

The keyframes have to match. Between them, either the packets are as small and steady as in stretches that were seen to
be still, or a scout decodes as much as it takes to see the picture at least every 0.9 s.
"""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np

from framesift.arrays import Floats, Pixels
from framesift.video.change import Lookout
from framesift.video.pictures import MAX_PIXELS, Display

CODECS = ("h264", "hevc")  # In these, each packet is one frame.
_FEWEST_PACKETS, _MOST_PACKETS, _MOST_BYTES = 5, 2000, 64 << 20
_REORDER_FRAMES = 32
_BLIND_SECONDS = 0.9
_WINDOW_SECONDS = 0.5
_PROFILES = 3
# Both are bytes in a frame's packet for each million pixels. A figure a tenth of the picture's height costs over twice
# the slack. In larger packets the encoder spends its bits on noise, and can pay for a figure by spending fewer.
_QUIET_BYTES, _SLACK_BYTES = 250, 20

Group = list[Any]  # The packets from one keyframe up to the next.


@dataclass(frozen=True)
class Skipped:
    picture: av.VideoFrame
    times: list[tuple[int, int]]  # Each frame's timestamp and duration.

    @classmethod
    def of(cls, picture: av.VideoFrame, packets: Group) -> "Skipped":
        return cls(picture, sorted((packet.pts, packet.duration or 0) for packet in packets))


def skipping_still(packets: Iterator[Any], stream: av.VideoStream, index: int, exact: Sequence[range]) -> Iterator[Any]:
    """The packets that need decoding, and what stands for the others. None says to drain the decoder."""
    scout, shown = _Scout(stream), None
    for group, following in itertools.pairwise(itertools.chain(_groups(packets), [list[Any]()])):
        low, high, index = index - _REORDER_FRAMES, index + len(group) + _REORDER_FRAMES, index + len(group)
        is_free = following and not any(each.start < high and low < each.stop for each in exact if each)
        if picture := is_free and scout.still_picture(group, following):
            yield from [None] * (shown is None)
            yield Skipped.of(shown := picture, group)
        elif shown:  # Frames that are stored after a keyframe and shown before it refer to what was skipped.
            early = [packet.pts is not None and packet.pts < group[0].pts for packet in group]
            yield Skipped.of(shown, list(itertools.compress(group, early)))
            yield from (packet for packet, is_early in zip(group, early, strict=True) if not is_early)
            shown = None
        else:
            yield from group


def _groups(packets: Iterator[Any]) -> Iterator[Group]:
    group, size = list[Any](), 0
    for packet in packets:
        if group and (packet.is_keyframe or len(group) == _MOST_PACKETS or size > _MOST_BYTES):
            yield group
            group, size = [], 0
        group.append(packet)
        size += packet.size
    yield group


class _Scout:
    """It has a decoder of its own, so that what it tries leaves no trace in the frames that count."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._decoder: Any = av.CodecContext.create(stream.codec_context.name, "r")
        self._decoder.extradata, self._decoder.thread_count = stream.codec_context.extradata, 1
        self._decoder.options = {"max_pixels": str(2 * MAX_PIXELS), "skip_frame": "noref", "skip_loop_filter": "nokey"}
        self._tick_seconds, self._lookout = float(stream.time_base or 1), Lookout()
        self._display: Display | None = None
        self._opened: _Opened | None = None
        self._profiles = deque[Floats](maxlen=_PROFILES)  # Those of the last groups that were seen to be still.

    def still_picture(self, group: Group, following: Group) -> av.VideoFrame | None:
        if not self._is_regular(group, following[0]):
            return None
        try:
            _, picture, grey, later = self._open(group)
            profile = self._profile(group) * 1e6 / (picture.width * picture.height)
            is_quiet = self._is_quiet(profile)
            if picture.interlaced_frame or (not is_quiet and self._sees_change(grey, later, group[0], following[0])):
                return None
            if self._lookout.differ(grey, self._open(following).grey):
                return None
        except (av.FFmpegError, _DamageError):
            return None
        self._profiles.extend([] if is_quiet else [profile])
        return picture

    def _is_regular(self, group: Group, following: Any) -> bool:
        if len(group) < _FEWEST_PACKETS or not (group[0].is_keyframe and following.is_keyframe):
            return False
        if any(each.pts is None or each.is_corrupt or each.is_discard for each in (*group, following)):
            return False
        intervals = np.diff([*sorted(packet.pts for packet in group), following.pts]) * self._tick_seconds
        return bool(intervals.min() > 0 and intervals.max() <= _BLIND_SECONDS)

    def _open(self, group: Group) -> "_Opened":
        if not self._opened or self._opened.group is not group:
            self._opened = None
            self._decoder.flush_buffers()
            packets = [*(each for each in group if (each.pts or 0) >= group[0].pts), None]
            pictures = itertools.chain.from_iterable(map(self._decoder.decode, packets))
            if not (picture := next(pictures, None)):
                raise _DamageError
            self._opened = _Opened(group, picture, self._grey(picture), pictures)
        return self._opened

    def _grey(self, picture: av.VideoFrame) -> Pixels:
        if picture.is_corrupt:
            raise _DamageError
        self._display = self._display or Display(picture, Fraction(1))
        return self._lookout.grey(picture, self._display)

    def _sees_change(self, grey: Pixels, later: Iterator[av.VideoFrame], first: Any, following: Any) -> bool:
        looked, enough = first.pts * self._tick_seconds, following.pts * self._tick_seconds - _BLIND_SECONDS
        while looked < enough:
            due = min(looked + _BLIND_SECONDS / 2, enough)
            picture = next((each for each in later if (each.pts or 0) * self._tick_seconds >= due), None)
            if not picture or (seconds := (picture.pts or 0) * self._tick_seconds) - looked > _BLIND_SECONDS:
                return True
            if self._lookout.differ(grey, self._grey(picture)):
                return True
            looked = seconds
        return False

    def _profile(self, group: Group) -> Floats:
        """The mean size of the packets in each half second after the keyframe, without a constant bit rate's filler."""
        sizes = [len(bytes(packet).rstrip(b"\x80").rstrip(b"\xff")) for packet in group[1:]]
        seconds = np.array([packet.pts - group[0].pts for packet in group[1:]]) * self._tick_seconds
        windows = (seconds.clip(0) / _WINDOW_SECONDS).astype(int)
        means: Floats = np.bincount(windows, sizes) / np.bincount(windows).clip(1)
        return means

    def _is_quiet(self, profile: Floats) -> bool:
        alike = [each for each in self._profiles if len(each) == len(profile)]
        if len(alike) < _PROFILES or profile.mean() > _QUIET_BYTES:
            return False
        return bool((profile <= np.median(alike, axis=0) + _SLACK_BYTES).all())


class _Opened(NamedTuple):
    """A group of which the keyframe has been decoded."""

    group: Group
    picture: av.VideoFrame
    grey: Pixels
    later: Iterator[av.VideoFrame]


class _DamageError(Exception):
    """The scout has met damage, which the decoder that counts has to find and report."""

"""Leaving undecoded the frames that no encoder picks and no other frame refers to."""

import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import av

from framesift.video.sampling import Sampling

_REORDER_FRAMES = 16
_LONGEST_INTERVAL_SECONDS = 1

Picture = tuple[av.VideoFrame, int | None, int]  # With its timestamp and duration.


class Unused:
    """It foresees the picks from the packets' timestamps. `Frame.stands_in` shows where it was wrong."""

    def __init__(self, samplings: Sequence[Sampling], exact: Sequence[range]) -> None:
        self._samplings, self._exact = samplings, exact
        self._unwanted: set[int] = set()
        self._awaited: list[tuple[int, int]] = []  # A heap of the packets that the decoder was allowed to drop.
        self._latest: av.VideoFrame | None = None

    def foreseeing(self, packets: Iterator[Any], index: int, origin: int | None) -> Iterator[Any]:
        """The same packets. Each is judged before it is given, unless the timestamps have become irregular."""
        held, stamps, judged = deque[Any](), list[int](), None
        for packet in packets:
            held.append(packet)
            if packet.pts is None or packet.is_discard or (judged is not None and packet.pts <= judged):
                break
            origin = packet.pts if origin is None else origin
            heapq.heappush(stamps, packet.pts)
            if len(stamps) > _REORDER_FRAMES:
                judged = heapq.heappop(stamps)
                start, end = (float((each - origin) * packet.time_base) for each in (judged, stamps[0]))
                if start < 0 or not 0 < end - start <= _LONGEST_INTERVAL_SECONDS:
                    break
                if not self._is_wanted(index, start, end):
                    self._unwanted.add(judged)
                index += 1
            if len(held) > 2 * _REORDER_FRAMES:
                yield held.popleft()
        yield from held
        yield from packets

    def may_drop(self, packet: Any) -> bool:
        if self._latest is None or packet.is_keyframe or packet.pts not in self._unwanted:
            return False
        heapq.heappush(self._awaited, (packet.pts, packet.duration or 0))
        return True

    def filled(self, pictures: list[Picture], drained: bool) -> Iterator[tuple[Picture, bool]]:
        """The decoder's output, with the latest picture standing in for each that it dropped."""
        for picture in [*pictures, *[None] * drained]:
            while self._latest and self._awaited and (not picture or self._awaited[0][0] <= (picture[1] or 0)):
                timestamp, duration = heapq.heappop(self._awaited)
                self._unwanted.discard(timestamp)
                if not picture or timestamp != picture[1]:
                    yield (self._latest, timestamp, duration), True
            if picture:
                self._unwanted.discard(picture[1] or 0)
                self._latest = picture[0]
                yield picture, False

    def _is_wanted(self, index: int, start_seconds: float, end_seconds: float) -> bool:
        return any(index in each for each in self._exact) or any(
            each.picks_frame(index, start_seconds, end_seconds) for each in self._samplings
        )

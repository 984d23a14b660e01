"""Events as a person reviews them: those of one camera that touch in wall-clock time are one incident."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from framesift.console import Brief
from framesift.reviewing.scope import spans
from framesift.store.marks import Mark

TOUCHING_SECONDS = 3  # Names give whole seconds, and a recorder may drop a moment between two files.


class Event(NamedTuple):
    video: str
    start_frame: int
    end_frame: int
    start_seconds: float | None
    end_seconds: float | None
    peak_score: float
    peak_frame: int
    peak_seconds: float | None
    reason: str
    kind: str | None
    box: list[float] | None


@dataclass(repr=False)
class Incident(Brief):
    id: str
    camera: str
    kind: str | None  # This and the reason are those of its highest event.
    reason: str
    peak_score: float
    start_time: datetime | None
    end_time: datetime | None
    events: list[Event]
    mark: Mark | None = None
    note: str | None = None
    priority: float = 0  # The peak score, moved up or down by the marks on look-alikes.

    @property
    def videos(self) -> list[str]:
        return list(dict.fromkeys(event.video for event in self.events))

    @property
    def peak(self) -> Event:
        return max(self.events, key=lambda event: event.peak_score)

    def as_json(self) -> dict[str, Any]:
        edges = {"start_time": self.start_time, "end_time": self.end_time}
        times = {key: time and time.isoformat() for key, time in edges.items()}
        return vars(self) | times | {"videos": self.videos, "events": [event._asdict() for event in self.events]}


class _Timed(NamedTuple):
    camera: str
    start: float  # This and `end` are Unix times, or NaN.
    end: float
    fingerprint: str | None
    event: Event


def incidents_of(events: pa.Table, videos: pa.Table, zone: ZoneInfo) -> list[Incident]:
    """The incidents in these videos, the highest first."""
    places = pc.index_in(events["video"], videos["video"].combine_chunks())
    events, own = events.filter(places.is_valid()), videos.take(places.drop_null())
    starts, ends = (spans(own)[0] + events[edge].to_numpy() for edge in ("start_seconds", "end_seconds"))
    rows = map(Event._make, zip(*(events[name].to_pylist() for name in Event._fields), strict=True))
    timed = list(
        map(_Timed, own["camera"].to_pylist(), starts.tolist(), ends.tolist(), own["fingerprint"].to_pylist(), rows)
    )
    dated = sorted(
        (each for each in timed if not math.isnan(each.start)), key=lambda each: (*each[:2], each.event.video)
    )
    groups = [*_touching(dated), *([each] for each in timed if math.isnan(each.start))]
    return sorted((_incident(group, zone) for group in groups), key=lambda each: (-each.peak_score, each.id))


def _touching(events: Iterable[_Timed]) -> Iterator[list[_Timed]]:
    group, end = list[_Timed](), 0.0
    for each in events:
        # Within one file, the scorer has decided already what belongs together.
        gap = 0 if group and each.event.video == group[-1].event.video else TOUCHING_SECONDS
        if group and (each.camera != group[0].camera or each.start > end + gap):
            yield group
            group = []
        end = max(end, each.end) if group else each.end
        group.append(each)
    yield from filter(None, [group])


def _incident(group: list[_Timed], zone: ZoneInfo) -> Incident:
    first, events = group[0], [each.event for each in group]
    peak = max(events, key=lambda event: event.peak_score)
    key = hashlib.sha256(f"{first.event.video} {first.fingerprint} {first.event.start_frame}".encode()).hexdigest()[:12]
    edges = (first.start, max(each.end for each in group))
    start, end = (None if math.isnan(each) else datetime.fromtimestamp(round(each, 3), zone) for each in edges)
    return Incident(
        key, first.camera, peak.kind, peak.reason, peak.peak_score, start, end, events, priority=peak.peak_score
    )

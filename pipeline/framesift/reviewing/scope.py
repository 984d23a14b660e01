"""A choice of cameras and of a stretch of wall-clock time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framesift.arrays import Flags, Floats
from framesift.console import counted, note, some
from framesift.errors import UsageError
from framesift.store.videos import recorded_stretches

Cameras = str | Sequence[str] | None
Time = str | date | None


@dataclass(frozen=True)
class Scope:
    cameras: tuple[str, ...] = ()
    since: float = -np.inf  # This and `until` are Unix times.
    until: float = np.inf

    @classmethod
    def parse(cls, cameras: Cameras, since: Time, until: Time, zone: ZoneInfo) -> Self:
        """A date alone means all of that day, and a time in the hour that repeats means both of its readings."""
        names = (cameras,) if isinstance(cameras, str) else tuple(cameras or ())
        scope = cls(
            names, _instant(since, zone, False) if since else -np.inf, _instant(until, zone, True) if until else np.inf
        )
        if scope.since > scope.until:
            raise UsageError(f"--since {since} is after --until {until}")
        return scope

    @property
    def is_timed(self) -> bool:
        return bool(np.isfinite([self.since, self.until]).any())

    def overlaps(self, starts: Floats, ends: Floats) -> Flags:
        """An unknown time is NaN, which overlaps only a scope that has no times."""
        return (starts < self.until) & (ends > self.since) if self.is_timed else np.ones(len(starts), bool)

    def videos(self, videos: pa.Table) -> tuple[pa.Table, int]:
        """Those in the scope, and how many more of its cameras' videos are left out for having no time."""
        known = sorted(pc.unique(videos["camera"]).to_pylist())
        if unknown := next((name for name in self.cameras if name not in known), None):
            raise UsageError(f"there is no camera '{unknown}'; OUT has {some(known, 20) or 'none'}")
        videos = videos.filter(pc.is_in(videos["camera"], pa.array(self.cameras))) if self.cameras else videos
        starts, ends = spans(videos)
        undated = int(np.isnan(starts).sum()) if self.is_timed else 0
        return videos.filter(self.overlaps(starts, ends)), undated


def spans(videos: pa.Table) -> tuple[Floats, Floats]:
    """Each video's start and end as Unix times."""
    starts = videos["start_time"].cast(pa.int64()).to_numpy().astype(float) / 1e6
    ends = starts + videos["seconds"].fill_null(0).to_numpy()
    for place, stretches in _paused(videos):
        ends[place] = starts[place] + stretches[-1][1]
    return starts, ends


def _paused(videos: pa.Table) -> Iterator[tuple[int, list[tuple[float, float]]]]:
    for place in np.flatnonzero(pc.list_value_length(videos["pauses"]).fill_null(0).to_numpy()).tolist():
        yield place, recorded_stretches(videos["seconds"][place].as_py(), videos["pauses"][place].as_py())


def footage_within(videos: pa.Table, scope: Scope) -> Floats:
    """How many seconds of each video lie in the scope's time."""
    if not scope.is_timed:
        return np.array(videos["seconds"].fill_null(0))

    def within(starts: Floats, ends: Floats) -> Floats:
        lengths: Floats = np.minimum(ends, scope.until) - np.maximum(starts, scope.since)
        return np.fmax(lengths, 0)

    starts, ends = spans(videos)
    seconds = within(starts, ends)
    for place, stretches in _paused(videos):
        seconds[place] = within(*(starts[place] + np.transpose(stretches))).sum()
    return seconds


def note_undated(count: int) -> None:
    if count:
        note(f"The filter leaves out {counted(count, 'undated video')}.")


def _instant(value: str | date, zone: ZoneInfo, is_end: bool) -> float:
    try:
        if isinstance(value, str):
            value = (date if len(value.strip()) <= 10 else datetime).fromisoformat(value.strip())
        moment = value if isinstance(value, datetime) else datetime.combine(value + timedelta(days=is_end), time())
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone, fold=is_end)).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"'{value}' is not a time; write 2026-03-01, '2026-03-01 22:00' or 2026-03-01T22:00+01:00"
        ) from None

"""What was watched, by camera and day, so that no events and no footage can be told apart."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from framesift.store.videos import recorded_stretches

_HOUR = 3600


@dataclass
class Coverage:
    """One camera's footage."""

    days: dict[str, list[float]] = field(default_factory=dict)  # For each local date, the seconds in each of its hours.
    undated_videos: int = 0


def coverage_of(videos: pa.Table, zone: ZoneInfo) -> dict[str, Coverage]:
    cameras = defaultdict[str, Coverage](Coverage)
    local = pc.local_timestamp(videos["start_time"].cast(pa.timestamp("us", zone.key))).cast(pa.int64())
    hours = defaultdict[tuple[str, int], float](float)
    columns = videos["camera"], local, videos["seconds"], videos["pauses"]
    for camera, microseconds, seconds, pauses in zip(*(each.to_pylist() for each in columns), strict=True):
        if microseconds is None or not seconds:
            cameras[camera].undated_videos += 1
            continue
        for stretch in recorded_stretches(seconds, pauses):
            start, end = (microseconds / 1e6 + edge for edge in stretch)
            for hour in range(int(start // _HOUR), math.ceil(end / _HOUR)):
                hours[camera, hour] += min(end, (hour + 1) * _HOUR) - max(start, hour * _HOUR)
    for (camera, hour), seconds in sorted(hours.items()):
        day = date(1970, 1, 1) + timedelta(days=hour // 24)
        cameras[camera].days.setdefault(day.isoformat(), [0] * 24)[hour % 24] = round(seconds, 1)
    return dict(sorted(cameras.items()))

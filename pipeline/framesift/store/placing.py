"""Keeping every video's camera and start time, and those of its events, in line with the paths and the settings."""

from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import pyarrow as pa

from framesift.cameras.naming import assign_cameras
from framesift.cameras.times import Recording, start_times
from framesift.files import in_parallel
from framesift.hashing import digest
from framesift.store.videos import VideoRow, as_rows, as_table

if TYPE_CHECKING:
    from framesift.store import Store


def place_videos(store: "Store") -> None:
    """Nothing is decoded. A video's row is written last, so a killed job's successor finds what is left."""
    table, zone = store.videos.read(update_index=True), store.zone()
    if _is_placed(store, table, zone):
        return
    rows, scored = as_rows(table), [(each, each.contents()) for each in store.score_sets()]

    def write(row: VideoRow) -> None:
        for score_set in (each for each, contents in scored if row.video in contents):
            score_set.place(row)
        store.videos.put(row)

    (store.work / "placed.json").remove()
    in_parallel(write, [row for row in _placed(store, rows, zone) if row != rows[row.video]], store.root)
    store.videos.read(update_index=True)
    (store.work / "placed.json").write_json(_settings(store, zone))


def placed_videos(store: "Store", zone: ZoneInfo) -> pa.Table:
    """The `videos` table as `place_videos` would leave it, for commands that only read."""
    table = store.videos.read()
    return table if _is_placed(store, table, zone) else as_table(_placed(store, as_rows(table), zone))


def _settings(store: "Store", zone: ZoneInfo) -> str:
    return digest([zone.key, [(name, each.paths) for name, each in store.cameras().items()]])


def _is_placed(store: "Store", table: pa.Table, zone: ZoneInfo) -> bool:
    return not table["camera"].null_count and (store.work / "placed.json").read_json() == _settings(store, zone)


def _placed(store: "Store", rows: dict[str, VideoRow], zone: ZoneInfo) -> list[VideoRow]:
    cameras = assign_cameras({video: row.uri for video, row in rows.items()}, store.cameras())
    recordings = defaultdict(list)
    for row in rows.values():
        recordings[cameras[row.video]].append(Recording(row.video, row.uri, row.end_seconds, row.recorded_at))
    starts = {video: start for own in recordings.values() for video, start in start_times(own, zone).items()}
    return [replace(row, camera=cameras[video], start_time=starts[video]) for video, row in rows.items()]

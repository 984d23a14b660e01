"""The `videos` table. A video's row is its commit: results without one do not count."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import pyarrow as pa

from framesift.errors import FramesiftError
from framesift.files import Location, in_parallel
from framesift.files.parquet import read_parquet, write_parquet
from framesift.store import schemas
from framesift.store.folder import TableFolder


@dataclass(frozen=True)
class VideoRow:
    video: str
    uri: str
    status: Literal["ok", "partial", "failed"]
    stamp: str
    frames: int = 0
    fps: float | None = None
    seconds: float | None = None
    width: int | None = None
    height: int | None = None
    error: str | None = None
    recorded_at: datetime | None = None
    fingerprint: str | None = None
    source: str | None = None
    failed_recipes: list[str] = field(default_factory=list)
    retry: bool = False
    crc32: int | None = None

    @property
    def imported(self) -> bool:
        return self.source is None


def as_table(rows: Iterable[VideoRow]) -> pa.Table:
    return pa.Table.from_pylist([vars(row) for row in rows], schemas.VIDEOS)


class Videos:
    """Reading 100,000 tiny files takes a minute, so an index holds a copy of every row whose file is unchanged."""

    def __init__(self, folder: TableFolder, index: Location) -> None:
        self.folder, self._index = folder, index

    def put(self, row: VideoRow) -> None:
        self.folder.write(row.video, as_table([row]))

    def remove(self, videos: Iterable[str]) -> None:
        self.folder.remove(videos)

    def all(self, update_index: bool = False) -> dict[str, VideoRow]:
        location = self.folder.location
        keys = [f"{name} {stamp}" for name, stamp in self.folder.stamps().items()]
        indexed = self._indexed()
        unknown = [key for key in keys if key not in indexed]
        for key, row in zip(unknown, in_parallel(self._read, unknown, location), strict=True):
            if row:
                indexed[key] = row
        rows = {key: indexed[key] for key in keys if key in indexed}
        if update_index and (unknown or len(rows) < len(indexed)):
            write_parquet(self._index, as_table(rows.values()).append_column("key", pa.array(list(rows), pa.string())))
        return {row.video: row for row in sorted(rows.values(), key=lambda row: row.video)}

    def _read(self, key: str) -> VideoRow | None:
        file = self.folder.location / key.partition(" ")[0]
        try:
            return VideoRow(**read_parquet(file).to_pylist()[0])
        except FramesiftError:
            if file.stat():
                raise
            return None  # a running job has just withdrawn it

    def _indexed(self) -> dict[str, VideoRow]:
        rows = read_parquet(self._index).to_pylist() if self._index.stat() else []
        return {row.pop("key"): VideoRow(**row) for row in rows}

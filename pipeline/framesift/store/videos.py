"""The `videos` table. A video's row is its commit: results without one do not count."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import pyarrow as pa

from framesift.store import schemas
from framesift.store.index import IndexedTable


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
    camera: str | None = None
    start_time: datetime | None = None
    pauses: list[list[float]] | None = None
    lenses: list[int] | None = None  # This is None until a row of format 1 has been checked for misreadings.

    @property
    def end_seconds(self) -> float:
        """When its last frame ends; 0 if that is unknown."""
        return (self.seconds or 0) + sum(end - start for start, end in self.pauses or ())

    @property
    def imported(self) -> bool:
        return self.source is None


def recorded_stretches(seconds: float | None, pauses: list[list[float]] | None) -> list[tuple[float, float]]:
    """The start and end of each stretch of a video's footage."""
    edges = [0, *(edge for pause in pauses or () for edge in pause)]
    return list(zip(edges[::2], [*edges[1::2], (seconds or 0) + sum(edges[2::2]) - sum(edges[1::2])], strict=True))


def as_table(rows: Iterable[VideoRow]) -> pa.Table:
    return pa.Table.from_pylist([vars(row) for row in rows], schemas.VIDEOS)


def as_rows(table: pa.Table) -> dict[str, VideoRow]:
    return {row["video"]: VideoRow(**row) for row in table.to_pylist()}


class Videos(IndexedTable):
    def put(self, row: VideoRow) -> None:
        self.folder.write(row.video, as_table([row]))

    def remove(self, videos: Iterable[str]) -> None:
        self.folder.remove(videos)

    def all(self, update_index: bool = False) -> dict[str, VideoRow]:
        return as_rows(self.read(update_index).sort_by("video"))

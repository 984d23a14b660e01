"""The `marks` table: a reviewer's own work. It is written without the lease, so also while a job runs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import pyarrow as pa

from framesift.store import schemas
from framesift.store.index import IndexedTable
from framesift.store.videos import VideoRow

Mark = Literal["confirmed", "dismissed"]


@dataclass(frozen=True)
class MarkRow:
    incident: str
    mark: Mark
    note: str | None
    marked_at: datetime
    video: str
    fingerprint: str | None
    crc32: int | None
    start_frame: int
    end_frame: int
    start_seconds: float | None
    end_seconds: float | None
    peak_frame: int
    kind: str | None

    def is_about(self, row: VideoRow) -> bool:
        """Whether the video still is the footage that was marked."""
        return self.fingerprint == row.fingerprint and (None in (self.crc32, row.crc32) or self.crc32 == row.crc32)


class Marks(IndexedTable):
    def all(self) -> list[MarkRow]:
        """Oldest first."""
        return [MarkRow(**row) for row in self.read().sort_by("marked_at").to_pylist()]

    def put(self, rows: Sequence[MarkRow]) -> None:
        """The rows of one incident."""
        self.folder.write(rows[0].incident, pa.Table.from_pylist([vars(row) for row in rows], schemas.MARKS))

    def remove(self, incidents: Iterable[str]) -> None:
        self.folder.remove(incidents)

    def erase(self, videos: Collection[str]) -> None:
        """An incident's marks on other videos stay."""
        marks = self.all()
        for incident in {each.incident for each in marks if each.video in videos}:
            kept = [each for each in marks if each.incident == incident and each.video not in videos]
            self.put(kept) if kept else self.remove([incident])
        self.index.remove()

"""OUT: the tables, the recipes that made them, and a job's working files."""

from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from framesift.errors import FramesiftError, StorageError, UsageError
from framesift.storage import Location, in_parallel, locate
from framesift.store import lease
from framesift.store.folder import TableFolder, file_name
from framesift.store.schemas import FORMAT_VERSION
from framesift.store.sets import Record, StoredSet
from framesift.store.videos import VideoRow, Videos

__all__ = ["Store", "StoredSet", "VideoRow"]

_MARKER = "framesift.json"
_FOLDERS = {"videos", "features", "scores", "events", "metrics", "recipes", "report"}


@dataclass(frozen=True)
class Store:
    root: Location

    @classmethod
    def open(cls, out: str, create: bool = False) -> Self:
        store = cls(locate(out))
        if store.root.stat():
            raise UsageError(f"{store.root} is a file; OUT must be a folder")
        marker = store.marker.read_json()
        if marker is None and not create:
            raise UsageError(f"{store.root} holds no framesift results; `run`, `extract` or `import` makes them")
        if marker is None:
            if taken := sorted(_FOLDERS.intersection(store.root.children())):
                raise UsageError(f"{store.root} has a '{taken[0]}' that framesift did not make; choose another OUT")
            store.marker.write_json({"format_version": FORMAT_VERSION})
        elif marker["format_version"] > FORMAT_VERSION:
            raise FramesiftError(f"{store.root} is in format {marker['format_version']}, which needs a newer framesift")
        return store

    @property
    def marker(self) -> Location:
        return self.root / _MARKER

    @property
    def work(self) -> Location:
        """Indexes and unfinished work. Deleting it costs time, never results."""
        return self.root / ".framesift"

    @property
    def scratch(self) -> Location:
        return self.work / "scratch"

    @property
    def unpacked(self) -> Location:
        return self.work / "unpacked"

    @property
    def videos(self) -> Videos:
        return Videos(self._table("videos"), self.work / "videos.index")

    def features(self, name: str) -> StoredSet:
        return StoredSet(
            "features", name, (self._table(f"features/{name}"),), self.root / f"recipes/features/{name}.json"
        )

    def scores(self, name: str) -> StoredSet:
        tables = (self._table(f"scores/{name}"), self._table(f"events/{name}"))
        return StoredSet("scores", name, tables, self.root / f"recipes/scores/{name}.json")

    def feature_sets(self) -> list[StoredSet]:
        return [self.features(name) for name in self._names("features")]

    def score_sets(self) -> list[StoredSet]:
        return [self.scores(name) for name in self._names("scores")]

    def feature_records(self) -> dict[str, Record]:
        return {each.name: record for each in self.feature_sets() if (record := each.record())}

    def metrics(self, name: str) -> Location:
        return self.root / f"metrics/{name}.json"

    def labels(self, name: str) -> Location:
        """The anomalous intervals of each video behind a score set's metrics."""
        return self.root / f"recipes/metrics/{name}.json"

    def comparison(self, suffix: str) -> Location:
        return self.root / f"metrics/comparison.{suffix}"

    def drop_metrics(self, name: str) -> None:
        if self.metrics(name).stat():
            for file in (self.comparison("parquet"), self.comparison("md"), self.metrics(name), self.labels(name)):
                file.remove()

    def rows_in(self, stored_set: StoredSet, rows: Iterable[VideoRow]) -> list[VideoRow]:
        """Those of the videos that the set holds."""
        names = stored_set.file_names()
        return [row for row in rows if row.status != "failed" and file_name(row.video) in names]

    def withdraw(self, videos: Set[str], remaining: Iterable[VideoRow]) -> None:
        """Remove videos' rows, and then every result that has no row, including what a killed job left."""
        for score_set in self.score_sets() if videos else []:
            if not videos.isdisjoint(self.labels(score_set.name).read_json() or {}):
                self.drop_metrics(score_set.name)
        in_parallel(lambda video: self.videos.folder.file(video).remove(), videos, self.root)
        current = {file_name(row.video) for row in remaining if row.status != "failed"}
        for stored_set in self.score_sets() + self.feature_sets():
            for table in stored_set.tables:
                table.keep_only(current)

    @contextmanager
    def writing(self) -> Iterator[Self]:
        """Be the one job that writes here. Unpacked archives outlast a failure, for the rerun."""
        with lease.lease(self.work / "lease"):
            self.scratch.remove_tree()
            try:
                yield self
                self.unpacked.remove_tree()
            finally:
                with suppress(StorageError):
                    self.scratch.remove_tree()

    def running_job(self) -> str | None:
        return lease.holder(self.work / "lease")

    def _table(self, path: str) -> TableFolder:
        return TableFolder(self.root / path, self.scratch)

    def _names(self, kind: str) -> list[str]:
        files = (self.root / f"recipes/{kind}").children()
        return sorted(name.removesuffix(".json") for name in files if name.endswith(".json"))

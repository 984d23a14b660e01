"""OUT: the tables, the recipes that made them, and a job's working files."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self
from zoneinfo import ZoneInfo

import pyarrow as pa
import tzlocal

from framesift.cameras.naming import assign_cameras
from framesift.cameras.settings import CameraSettings
from framesift.errors import FramesiftError, StorageError, UsageError
from framesift.files import Location, locate
from framesift.store import lease, migration, schemas, staging
from framesift.store.folder import TableFolder
from framesift.store.forgotten import Forgotten
from framesift.store.index import IndexedTable
from framesift.store.marks import Marks
from framesift.store.recipes import Record
from framesift.store.schemas import FORMAT_VERSION
from framesift.store.sets import FeatureSet, ScoreSet
from framesift.store.troubles import Troubles
from framesift.store.videos import VideoRow, Videos

__all__ = ["FeatureSet", "ScoreSet", "Store", "VideoRow"]

_DERIVED_FOLDERS = ("spans", "banks", "events", "looks", "curves")
MARKER = "framesift.json"
_FOLDERS = {"videos", "features", "scores", "events", "metrics", "marks", "recipes", "report"}


@dataclass(frozen=True)
class Store:
    root: Location

    @classmethod
    def open(cls, out: str, create: bool = False) -> Self:
        store = cls(locate(out))
        if not store.exists():
            if not create:
                raise UsageError(f"{store.root} holds no framesift results; `run`, `extract` or `import` makes them")
            store.refuse_foreign()
            with lease.first_write(store.root):
                store.marker.write_json({"format_version": FORMAT_VERSION})
        return store

    def exists(self) -> bool:
        if self.root.stat():
            raise UsageError(f"{self.root} is a file; OUT must be a folder")
        if (marker := self.marker.read_json()) and marker["format_version"] > FORMAT_VERSION:
            raise FramesiftError(f"{self.root} is in format {marker['format_version']}, which needs a newer framesift")
        return marker is not None

    def refuse_foreign(self) -> None:
        if taken := sorted(_FOLDERS.intersection(self.root.children())):
            raise UsageError(f"{self.root} has a '{taken[0]}' that framesift did not make; choose another OUT")

    @property
    def marker(self) -> Location:
        return self.root / MARKER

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
    def listings(self) -> Location:
        return self.work / "listings"

    @property
    def planned(self) -> Location:
        """The videos that the latest job found."""
        return self.work / "planned.json"

    @property
    def report(self) -> Location:
        return self.root / "report"

    @property
    def troubles(self) -> Troubles:
        return Troubles(self.work)

    @property
    def forgotten(self) -> Forgotten:
        return Forgotten(self.root / "recipes/forgotten.json")

    @property
    def videos(self) -> Videos:
        return Videos(self._table("videos", schemas.VIDEOS), self.work / "videos.index")

    @property
    def marks(self) -> Marks:
        # A job clears its own scratch folder at any time.
        return Marks(TableFolder(self.root / "marks", self.work / "marking", schemas.MARKS), self.work / "marks.index")

    def events(self, name: str) -> IndexedTable:
        """All of a score set's events at once."""
        return IndexedTable(self.scores(name).tables[1], self.work / f"events/{name}.index")

    def features(self, name: str) -> FeatureSet:
        return FeatureSet(name, self.root / f"recipes/features/{name}.json", (self._table(f"features/{name}"),))

    def scores(self, name: str) -> ScoreSet:
        tables = (self._table(f"scores/{name}", schemas.SCORES), self._table(f"events/{name}", schemas.EVENTS))
        return ScoreSet(name, self.root / f"recipes/scores/{name}.json", tables)

    def feature_sets(self) -> list[FeatureSet]:
        return [self.features(name) for name in self._names("features")]

    def score_sets(self) -> list[ScoreSet]:
        return [self.scores(name) for name in self._names("scores")]

    def sets(self) -> list[FeatureSet | ScoreSet]:
        return [*self.score_sets(), *self.feature_sets()]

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

    def cameras(self) -> dict[str, CameraSettings]:
        stored = (self.root / "recipes/cameras.json").read_json() or {}
        return {name: CameraSettings.parse(values) for name, values in stored.items()}

    def remember_cameras(self, cameras: Mapping[str, CameraSettings]) -> None:
        """Each camera that is named gets these settings in place of its old ones."""
        if (after := (before := self.cameras()) | dict(cameras)) != before:
            (self.root / "recipes/cameras.json").write_json({name: each.explicit() for name, each in after.items()})

    def zone(self) -> ZoneInfo:
        return ZoneInfo((self.root / "recipes/timezone.json").read_json() or tzlocal.get_localzone_name() or "UTC")

    def remember_zone(self, name: str | None) -> None:
        """With no name, the zone stays, and at first it is this machine's."""
        file = self.root / "recipes/timezone.json"
        if (chosen := name or self.zone().key) != file.read_json():
            file.write_json(chosen)

    def score_name(self, wanted: str | None, default: str = "trace") -> str:
        """The score set that a command means, which must follow from the stored features."""
        names = self._names("scores")
        if (name := wanted or (names[0] if names and default not in names else default)) not in names:
            raise UsageError(f"there are no scores '{name}'; OUT has {', '.join(names) or 'none'}")
        if why := self.staleness(name):
            raise UsageError(why)
        return name

    def camera_of(self, uris: Mapping[str, str] | None = None) -> dict[str, str]:
        """The camera of each stored video, and of those in `uris`."""
        stored = {video: row.uri for video, row in self.videos.all().items()}
        return assign_cameras(stored | dict(uris or {}), self.cameras())

    @property
    def calibrations(self) -> Location:
        return self.root / "recipes/calibrations.json"

    def import_hashes(self, stored_set: FeatureSet | ScoreSet) -> Location:
        """For each video of an imported set, a hash of its array and its length."""
        return self.root / f"recipes/imports/{stored_set.noun}-{stored_set.name}.json"

    def staleness(self, name: str) -> str | None:
        """Why a score set no longer follows from the stored features, if it does not."""
        record = self.scores(name).record()
        for features, identity in record.recipe.get("features", {}).items() if record else ():
            if (now := self.features(features).record()) and now.identity() != identity:
                return (
                    f"the scores '{name}' are stale, since the features '{features}' have been replaced; "
                    f"remake them with `framesift score OUT --name {name} --replace`"
                )
        return None

    def remove_results(self, videos: Collection[str]) -> None:
        """Remove all features and scores of these videos, and the metrics that count or name them."""
        for score_set in self.score_sets():
            metrics = self.metrics(score_set.name).read_json() or {}
            named = {*(self.labels(score_set.name).read_json() or {}), *metrics.get("failed", ())}
            if not named.isdisjoint(videos):
                self.drop_metrics(score_set.name)
        for stored_set in self.sets():
            stored_set.remove(videos)

    def erase(self, videos: Collection[str]) -> None:
        """Leave no trace of these videos. Their rows go last, so that a killed job's rerun still finds them."""
        for leftover in (self.report, self.listings, self.unpacked, *(self.work / name for name in _DERIVED_FOLDERS)):
            leftover.remove_tree()
        for memo in (self.planned, self.work / "report.json", self.work / "videos.index"):
            memo.remove()
        self.troubles.update(dict.fromkeys(videos))
        self.marks.erase(videos)
        self.remove_results(videos)
        for stored_set in self.sets():
            stored_set.ledger.update(dict.fromkeys(videos, ""))
        for ledger in map(self.import_hashes, self.sets()):
            if not (entries := ledger.read_json() or {}).keys().isdisjoint(videos):
                ledger.write_json({video: entry for video, entry in entries.items() if video not in videos})
        self.videos.remove(videos)

    @contextmanager
    def writing(self, takes_turns: bool = False) -> Iterator[Self]:
        """Be the one job that writes here, through the store that this gives."""
        with lease.lease(self.work / "lease", takes_turns) as claim:
            store = type(self)(self.root.guarded_by(claim))
            store.scratch.remove_tree()
            try:
                if not migration.is_current(store.marker):
                    migration.migrate(store.marker, [store.videos.folder, *(x.tables[1] for x in store.score_sets())])
                staging.finish_interrupted(store)
                yield store
                store.unpacked.remove_tree()  # After a failure, the unpacked archives stay for the rerun.
            finally:
                with suppress(StorageError):
                    store.scratch.remove_tree()

    def passed_over(self) -> list[str]:
        """The files in the latest job's sources that are not footage."""
        return (self.work / "passed-over.json").read_json() or []

    def note_passed_over(self, files: list[str]) -> None:
        if files != self.passed_over():
            (self.work / "passed-over.json").write_json(files)

    def running_job(self) -> str | None:
        return lease.holder(self.work / "lease")

    def _table(self, path: str, schema: pa.Schema | None = None) -> TableFolder:
        return TableFolder(self.root / path, self.scratch, schema)

    def _names(self, kind: str) -> list[str]:
        files = (self.root / f"recipes/{kind}").children()
        return sorted(name.removesuffix(".json") for name in files if name.endswith(".json"))

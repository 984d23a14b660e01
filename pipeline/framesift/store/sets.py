"""Named sets of features or scores, each made by one recipe."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from typing import ClassVar

import pyarrow as pa

from framesift.errors import UsageError
from framesift.files import Location
from framesift.hashing import digest
from framesift.store.features import Features, FeatureWriter, open_features
from framesift.store.folder import Contents, TableFolder, file_name
from framesift.store.ledger import Ledger
from framesift.store.recipes import Recipe, Record, differences, fixed_part
from framesift.store.scores import Verdict, placed, verdict_rows
from framesift.store.videos import VideoRow


@dataclass(frozen=True)
class StoredSet:
    noun: ClassVar[str]
    name: str
    record_file: Location
    tables: tuple[TableFolder, ...]  # A video's file in the first one is written last.

    @property
    def address(self) -> str:
        return self.tables[0].location.uri

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.record_file.parent / f"{self.name}.videos")

    def record(self) -> Record | None:
        stored = self.record_file.read_json()
        return Record(**stored) if stored else None

    def contents(self) -> Contents:
        return Contents(set.intersection(*(table.file_names() for table in self.tables)))

    def has(self, video: str) -> bool:
        return all(table.file(video).stat() for table in self.tables)

    def held(self, rows: Iterable[VideoRow]) -> list[VideoRow]:
        """Those of the videos that the set has results for."""
        contents = self.contents()
        return [row for row in rows if row.status != "failed" and row.video in contents]

    def versions(self, rows: Iterable[VideoRow]) -> dict[str, str]:
        """For each of the videos that it holds, a text that changes whenever its results do."""
        stamps = self.tables[0].stamps()
        return {row.video: stamp for row in rows if (stamp := stamps.get(file_name(row.video)))}

    def sizes(self, rows: Iterable[VideoRow]) -> list[int]:
        """The bytes of each of those videos that it holds."""
        sizes = {entry.relative: entry.size for entry in self.tables[0].location.listing()}
        return [size for row in rows if (size := sizes.get(file_name(row.video)))]

    def version(self) -> str:
        return digest(self.tables[0].stamps())

    def made_by(self, recipe: Recipe) -> bool:
        return (stored := self.record()) is not None and fixed_part(stored.recipe) == fixed_part(recipe)

    def refuse_clash(self, recipe: Recipe) -> None:
        if (stored := self.record()) and not self.made_by(recipe) and self.contents():
            if "thinned" not in recipe:
                self.refuse_thinned()
            changes = differences(fixed_part(stored.recipe), fixed_part(recipe))
            raise UsageError(
                f"the {self.noun} '{self.name}' were made by another recipe ({changes}); "
                "choose another --name to keep both, or pass --replace to discard them"
            )

    def refuse_thinned(self) -> None:
        if (stored := self.record()) and "thinned" in stored.recipe:
            raise UsageError(
                f"the features '{self.name}' are thinned to a picture in two seconds, as a default run takes them; "
                "make the full set with `framesift extract SOURCE --out OUT --encoder clip`, and add either "
                "--name NAME to keep both, or --replace"
            )

    def begin(self, recipe: Recipe, paths: dict[str, str], afresh: bool = False) -> None:
        """Get ready for writing under a recipe, discarding what any other made. Call `refuse_clash` first."""
        stored = self.record()
        if stored and self.made_by(recipe) and not afresh:
            self._save(replace(stored, recipe=recipe, paths=paths))
            return
        if stored is None and self.contents():
            raise UsageError(
                f"the {self.noun} '{self.name}' have lost their recipe; restore {self.record_file}, "
                "or choose another --name"
            )
        for table in self.tables:
            table.clear()
        self.ledger.file.remove()
        self._save(Record(recipe, paths, edition=stored.edition + 1 if stored else 1))

    def remove(self, videos: Iterable[str]) -> None:
        for table in self.tables:
            table.remove(videos)

    def note_devices(self, devices: set[str]) -> None:
        if (stored := self.record()) and not devices <= set(stored.devices):
            self._save(replace(stored, devices=sorted(devices.union(stored.devices))))

    def _save(self, record: Record) -> None:
        self.record_file.write_json(asdict(record))


class FeatureSet(StoredSet):
    noun = "features"

    def open(self, video: str) -> AbstractContextManager[Features]:
        return open_features(self.tables[0].file(video))

    def writer(self, video: str, crops: int) -> FeatureWriter:
        return FeatureWriter(self.tables[0].file(video), self.tables[0].scratch, crops)


class ScoreSet(StoredSet):
    noun = "scores"

    def frames(self, video: str, columns: list[str] | None = None) -> pa.Table:
        return self.tables[0].read(video, columns)

    def events(self, video: str) -> pa.Table:
        return self.tables[1].read(video)

    def write(self, row: VideoRow, *verdicts: Verdict) -> None:
        """There is a verdict for each stretch between pauses."""
        frames, events = map(pa.concat_tables, zip(*(verdict_rows(row.video, each) for each in verdicts), strict=True))
        self.tables[1].write(row.video, placed(events, row.camera, row.start_time))
        self.tables[0].write(row.video, frames)

    def place(self, row: VideoRow) -> None:
        """Bring a video's events into line with its camera and time."""
        if not (events := placed(earlier := self.events(row.video), row.camera, row.start_time)).equals(earlier):
            self.tables[1].write(row.video, events)

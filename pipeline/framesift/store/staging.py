"""Results for new footage under a name that already has results. The old ones go only once these are whole."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from framesift.files import Location
from framesift.files.parquet import read_parquet, write_parquet
from framesift.hashing import digest
from framesift.store.videos import VideoRow, as_table

if TYPE_CHECKING:
    from framesift.store import Store

_JOURNAL = "row"
_SUFFIX = ".rows"  # Not .parquet, which a search of OUT for tables would find.


@dataclass(frozen=True)
class Staging:
    store: "Store"
    video: str

    @property
    def folder(self) -> Location:
        return self.store.work / "staged" / digest(self.video)

    def file(self, name: str) -> Location:
        """Where the new features of a set are written."""
        return self.folder / f"{name}{_SUFFIX}"

    def supersede(self, row: VideoRow) -> None:
        """Put the staged features and this row in the place of all that the video has.

        The journal comes first. With it the next job finishes what a kill interrupts, even if the footage has gone.
        """
        write_parquet(self.folder / _JOURNAL, as_table([row]))
        self._swap(row)

    def publish(self, names: list[str]) -> None:
        """Add these staged features to what the video has, and drop the others."""
        for name in names:
            self.file(name).copy_to(self.store.features(name).tables[0].file(self.video), self.store.scratch)
        (self.folder / _JOURNAL).remove()
        self.folder.remove_tree()

    def _swap(self, row: VideoRow) -> None:
        self.store.remove_results([self.video])
        self.store.videos.put(row)
        self.publish([name.removesuffix(_SUFFIX) for name in self.folder.children() if name.endswith(_SUFFIX)])


def finish_interrupted(store: "Store") -> None:
    """Complete every swap that had begun, and drop what was staged for the others."""
    for file in (store.work / "staged").listing():
        if file.relative.endswith(f"/{_JOURNAL}"):
            row = VideoRow(**read_parquet(store.work / "staged" / file.relative).to_pylist()[0])
            Staging(store, row.video)._swap(row)
    (store.work / "staged").remove_tree()

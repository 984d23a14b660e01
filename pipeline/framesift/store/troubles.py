"""What has gone wrong with videos, and whether the user has been told."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from framesift.files import Location
from framesift.hashing import digest
from framesift.store.videos import VideoRow


@dataclass(frozen=True)
class Trouble:
    video: str
    status: str  # It is failed, partial or unreachable.
    cause: str
    new: bool = True  # No earlier run has ended with it in its summary.
    key: str | None = None


class Setback(NamedTuple):
    """The file of a video with results could not be read again. Its row and its results stay as they are."""

    status: str
    cause: str
    stamp: str | None = None  # While the file has this stamp, there is no point in trying again.


@dataclass(frozen=True)
class Troubles:
    folder: Location

    def of(self, rows: Iterable[VideoRow]) -> list[Trouble]:
        reported, setbacks = set(self._reported.read_json() or []), self.setbacks()
        troubles = []
        for row in rows:
            own = row.error and Setback("partial" if row.status == "partial" else "failed", row.error, row.stamp)
            if found := setbacks.get(row.video, own):
                key = digest([row.video, found.stamp, found.cause])
                troubles.append(Trouble(row.video, found.status, found.cause, key not in reported, key))
        return troubles

    def mark_reported(self, troubles: Iterable[Trouble]) -> None:
        if keys := [trouble.key for trouble in troubles if trouble.new and trouble.key]:
            self._reported.write_json(sorted({*(self._reported.read_json() or []), *keys}))

    def setbacks(self) -> dict[str, Setback]:
        return {video: Setback(*fields) for video, fields in (self._setbacks.read_json() or {}).items()}

    def update(self, changes: Mapping[str, Setback | None]) -> None:
        """None clears a video's setback."""
        before = self.setbacks()
        if (after := {video: each for video, each in (before | dict(changes)).items() if each}) != before:
            self._setbacks.write_json(after)

    @property
    def _reported(self) -> Location:
        return self.folder / "reported.json"

    @property
    def _setbacks(self) -> Location:
        return self.folder / "setbacks.json"

"""Videos that failed or are partial, and whether the user has been told."""

from collections.abc import Iterable
from dataclasses import dataclass

from framesift.hashing import digest
from framesift.store import Store, VideoRow


@dataclass(frozen=True)
class Trouble:
    video: str
    status: str
    cause: str
    new: bool = True  # no earlier run has ended with it in its summary
    key: str | None = None


def troubles_of(store: Store, rows: Iterable[VideoRow]) -> list[Trouble]:
    reported = set((store.work / "reported.json").read_json() or [])
    troubles = []
    for row in rows:
        if row.error:
            key = digest([row.video, row.stamp, row.error])
            status = "partial" if row.status == "partial" else "failed"
            troubles.append(Trouble(row.video, status, row.error, key not in reported, key))
    return troubles


def mark_reported(store: Store, troubles: Iterable[Trouble]) -> None:
    file = store.work / "reported.json"
    if keys := [trouble.key for trouble in troubles if trouble.new and trouble.key]:
        file.write_json([*(file.read_json() or []), *keys])

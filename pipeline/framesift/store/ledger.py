"""For results that depend on more than their set's recipe: what each video's were made with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from framesift.files import Location
from framesift.hashing import digest

_UNKNOWN = "?"


@dataclass(frozen=True)
class Ledger:
    """An entry is a digest of such things as the video's camera's areas. Most videos have none, which reads as ''."""

    file: Location

    def entries(self) -> "Entries":
        return Entries(self.file.read_json() or {})

    @contextmanager
    def remaking(self, wanted: Mapping[str, str], held: set[str], finished: set[str]) -> Iterator[None]:
        """Record what these videos are about to be made with. The block adds each that it makes to `finished`.

        The `held` ones have results already. Until the block ends, as after a kill, it is unknown which they have.
        """
        entries = self.entries()
        changing = {video for video in held if entries[video] != wanted[video]}
        self.update(dict(wanted) | dict.fromkeys(changing, _UNKNOWN))
        yield
        self.update({video: wanted[video] for video in changing & finished})

    def update(self, changes: Mapping[str, str]) -> None:
        before = self.entries().by_digest
        if not (before or any(changes.values())):
            return
        merged = before | {digest(video): entry for video, entry in changes.items()}
        if (after := {key: entry for key, entry in merged.items() if entry}) != before:
            self.file.write_json(after)


@dataclass(frozen=True)
class Entries:
    by_digest: dict[str, str]

    def __getitem__(self, video: str) -> str:
        return self.by_digest.get(digest(video), "") if self.by_digest else ""

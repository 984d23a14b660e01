"""The footage that a user has had erased, so that no run brings it back. Only digests are kept, and no names."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from framesift.files import Location
from framesift.hashing import digest
from framesift.store.videos import VideoRow


class Digests(set[str]):
    def holds(self, uri: str, stamp: str, size: int, fingerprint: Callable[[], str]) -> bool:
        """A file is opened only if it has moved or changed, and has the size of a forgotten one."""
        return digest([uri, stamp]) in self or (digest(size) in self and digest(fingerprint()) in self)


@dataclass(frozen=True)
class Forgotten:
    file: Location

    def read(self) -> Digests:
        return Digests(self.file.read_json() or ())

    def add(self, videos: Iterable[tuple[VideoRow, int]]) -> None:
        """Each with the size of its file."""
        keys = (key for row, size in videos for key in ([row.uri, row.stamp], size, row.fingerprint))
        self.file.write_json(sorted(self.read().union(map(digest, keys))))

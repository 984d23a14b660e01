"""What every kind of storage offers."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from framesift.errors import StorageError

Item = TypeVar("Item")
Result = TypeVar("Result")


class Entry(NamedTuple):
    """A file as a listing shows it."""

    uri: str
    relative: str  # to the folder that was listed
    size: int
    stamp: str  # changes whenever the file does
    problem: str | None = None  # why it could not be looked at
    archived: bool = False  # It is in cold storage, and can be read only while it is restored.


@dataclass(frozen=True)
class Location(ABC):
    """A file or folder. Failures are StorageError, except that a missing file is FileNotFoundError."""

    uri: str
    # It is called just before every change here or below, and raises to forbid it.
    guard: Callable[[], None] | None = field(default=None, compare=False, repr=False)
    remote: ClassVar[bool]

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.uri.rstrip('/')}/{name}", self.guard)

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.uri.rpartition("/")[0] or "/", self.guard)

    @abstractmethod
    def stat(self) -> Entry | None:
        """The file here, or None for a folder or for nothing."""

    def is_gone(self) -> bool:
        """Whether the storage says that this file does not exist. A link that leads nowhere still does."""
        return self.stat() is None

    @abstractmethod
    def walk(self) -> Iterator[Entry]:
        """Every file below this folder, and what could not be looked at. Nothing if there is no such folder."""

    @abstractmethod
    def children(self) -> list[str]:
        """The names directly inside this folder."""

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def ranges(self) -> AbstractContextManager[Callable[[int, int], bytes]]:
        """A function from (offset, length) to those bytes of the file."""

    @abstractmethod
    def local_copy(self) -> AbstractContextManager[Path]:
        """The file as a local path, downloaded for the duration if need be."""

    @abstractmethod
    def writing(self, scratch: "Location | None" = None) -> AbstractContextManager[Path]:
        """A local path to fill. The file appears here whole if the block ends well, and otherwise not at all.

        On disk it grows in `scratch`, which must be on the same file system, or else beside its final place.
        """

    @abstractmethod
    def create(self, data: bytes) -> bool:
        """Write the file only if there is none yet, and say whether that was so."""

    @abstractmethod
    def remove(self) -> None:
        """Remove the file, if there is one."""

    @abstractmethod
    def remove_tree(self) -> None:
        """Remove the folder with all in it, if there is one."""

    def guarded_by(self, guard: Callable[[], None] | None) -> Self:
        return replace(self, guard=guard)

    def listing(self) -> list[Entry]:
        """Every file below this folder, or an error: a listing with holes must not pass for a whole one."""
        entries = list(self.walk())
        if broken := next((entry for entry in entries if entry.problem), None):
            raise StorageError(f"{broken.uri}: {broken.problem}")
        return entries

    def copy_to(self, target: "Location", scratch: "Location | None" = None) -> None:
        with self.local_copy() as source, target.writing(scratch) as draft:
            shutil.copyfile(source, draft)

    def write_bytes(self, data: bytes, scratch: "Location | None" = None) -> None:
        with self.writing(scratch) as path:
            path.write_bytes(data)

    def read_json(self) -> Any:
        """The file's value, or None if there is no file."""
        try:
            return json.loads(self.read_bytes())
        except FileNotFoundError:
            return None

    def write_json(self, value: object, scratch: "Location | None" = None) -> None:
        self.write_bytes(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n", scratch)

    def _check_guard(self) -> None:
        if self.guard:
            self.guard()


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item], near: Location) -> list[Result]:
    """Map over many small files. Threads hide a bucket's latency, but would only slow a disk down."""
    if not near.remote:
        return [function(item) for item in items]
    with ThreadPoolExecutor(32) as threads:
        return list(threads.map(function, items))

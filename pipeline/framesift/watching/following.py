"""Noticing a source's new files, and when each has stopped growing."""

import itertools
import os
import posixpath
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from framesift.files import Entry, Location
from framesift.sources.source import PICTURE_SUFFIXES, has_suffix
from framesift.sources.volumes import whole_name

_REST = 150  # After each look, it rests this many times as long as the look took of a core.
_MOST_GROWING = 256  # Further ones are asked only when their time is up.
_REGROWN_SECONDS = 30  # A file that went on growing after it was taken has to lie still this long.


class Pace:
    """Says when a look is due, so that looking takes a small share of one core however large the archive is."""

    def __init__(self) -> None:
        self._due = 0.0
        self._costs = deque([0.0], maxlen=3)  # The least counts, since a first look or a busy moment costs more.

    def if_due(self, look: Callable[[], None]) -> None:
        if time.monotonic() >= self._due:
            # A bucket's answers are parsed in another thread.
            started, on_clock = time.process_time(), time.monotonic()
            look()
            self._costs.append(min(time.process_time() - started, time.monotonic() - on_clock))
            self._due = time.monotonic() + _REST * min(self._costs)


class Follower:
    """Files come in units: one file, the parts of an archive, or a folder's pictures."""

    def __init__(
        self,
        name: str,
        place: Location,
        settle_seconds: float,
        is_ours: Callable[[str], bool],
        is_open: Callable[[str], bool],
    ) -> None:
        self.name, self.place = name, place
        self._settle_seconds, self._is_ours, self._is_open = settle_seconds, is_ours, is_open
        self.entries: dict[str, Entry] = {}  # By the path below the source.
        self._units = defaultdict[str, set[str]](set)
        self._due: dict[str, float] = {}  # When each unit that has changed will count as settled.
        self._taken: set[str] = set()
        self._folders: dict[str, int] = {}  # Each one's modification time, which a new file changes.
        self._walks, self._glances, self._walked = Pace(), Pace(), 0.0
        self._walks.if_due(lambda: self._walk(""))

    def settled(self) -> list[list[Entry]]:
        """The units that have stopped changing since they were last given."""
        self._walks.if_due(lambda: self._walk(""))
        if not self.place.remote:
            self._glance()
        ready = []
        for unit in [unit for unit, moment in self._due.items() if moment <= self._seen_until]:
            if any(self._is_open(self.entries[path].uri) for path in self._units[unit]):
                continue
            for path in () if self.place.remote else list(self._units[unit]):  # The last look may be old.
                self._restat(path)
            if self._due.get(unit, float("inf")) <= self._seen_until:
                del self._due[unit]
                self._taken.add(unit)
                ready.append([self.entries[path] for path in sorted(self._units[unit])])
        return ready

    def offer_again(self, unit: list[Entry], seconds: float) -> None:
        if (key := _unit_of(unit[0].relative)) in self._units:
            self._due[key] = time.monotonic() + seconds

    def is_waiting(self, entry: Entry) -> bool:
        return _unit_of(entry.relative) in self._due

    @property
    def _seen_until(self) -> float:
        return self._walked if self.place.remote else time.monotonic()

    def _glance(self) -> None:
        """A folder's time shows new files. That of a growing file is asked directly."""
        changed: list[str] = []
        self._glances.if_due(lambda: changed.extend(x for x, old in self._folders.items() if self._modified(x) != old))
        for folder in changed:
            if self._folders.get(folder, -1) != self._modified(folder):  # A parent's walk may have covered it.
                self._walk(folder)
        for unit in [unit for unit in itertools.islice(self._due, _MOST_GROWING) if unit in self.entries]:
            self._restat(unit)

    def _walk(self, folder: str) -> None:
        """`folder` is empty, or ends with a slash."""
        if not self.place.remote:  # These times come first, so that a file that arrives meanwhile changes them.
            self._folders = {path: each for path, each in self._folders.items() if not path.startswith(folder)}
            self._folders |= {path: self._modified(path) for path in self._subfolders(folder)}
        place = self.place / folder.rstrip("/") if folder else self.place
        entries = [own._replace(relative="")] if (own := place.stat()) else place.walk()
        found = {folder + each.relative: each._replace(relative=folder + each.relative) for each in entries}
        for path in [path for path in self.entries if path.startswith(folder) and path not in found]:
            self._update(path, None)
        for path, entry in found.items():
            self._update(path, entry)
        self._walked = time.monotonic()

    def _subfolders(self, folder: str) -> Iterable[str]:
        for path, _, _ in os.walk(top := f"{self.place}/{folder}"):
            yield f"{folder}{path.removeprefix(top)}/".removeprefix("/").replace("//", "/")

    def _modified(self, folder: str) -> int:
        with suppress(OSError):
            return os.stat(f"{self.place}/{folder}").st_mtime_ns
        return 0

    def _restat(self, path: str) -> None:
        if not self.entries[path].problem:
            entry = (self.place / path if path else self.place).stat()
            self._update(path, entry and self.entries[path]._replace(size=entry.size, stamp=entry.stamp))

    def _update(self, path: str, entry: Entry | None) -> None:
        if entry == self.entries.get(path) or (entry and self._is_ours(entry.uri)):
            return
        unit = _unit_of(path)
        if entry:
            self.entries[path] = entry
            self._units[unit].add(path)
            is_whole = self.place.remote and unit == path  # An object appears whole, or not at all.
            wait = max(self._settle_seconds, _REGROWN_SECONDS * (unit in self._taken))
            self._due[unit] = time.monotonic() + (0 if is_whole else wait)
            return
        del self.entries[path]
        self._units[unit].discard(path)
        if not self._units[unit]:
            del self._units[unit]
            self._due.pop(unit, None)
            self._taken.discard(unit)


def _unit_of(path: str) -> str:
    return f"{posixpath.dirname(path)}/" if has_suffix(path, PICTURE_SUFFIXES) else whole_name(path)

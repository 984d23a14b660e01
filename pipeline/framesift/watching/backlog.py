"""The files that have settled and wait for their turn."""

import time
from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from framesift.console import counted, note
from framesift.files import Entry
from framesift.watching.following import Follower

_TURN_BYTES = 32 << 20  # A turn holds OUT, and a new file waits for its end.
_BEHIND_SECONDS = 60


class Unit(NamedTuple):
    follower: Follower
    entries: list[Entry]
    settled_at: float


class Backlog:
    """New files go first. What was there at the start fills the time between them."""

    def __init__(self, followers: list[Follower], stored: Collection[tuple[str, str]]) -> None:
        """`stored` has the path and stamp of the files that have been read. They need next to no time."""
        self._followers, self._stored = followers, stored
        self._new, self._old = deque[Unit](), deque[Unit]()
        self._at_start = {entry.uri for each in followers for entry in each.entries.values()}
        self._is_behind = False

    def next_turn(self) -> list[Unit]:
        turn, size = list[Unit](), 0
        for unit in (Unit(each, entries, time.monotonic()) for each in self._followers for entries in each.settled()):
            first = unit.entries[0]
            if first.uri not in self._at_start:
                self._new.append(unit)
            else:
                self._at_start.discard(first.uri)
                (turn if (first.uri, first.stamp) in self._stored else self._old).append(unit)
        self._stored = self._stored if self._at_start else ()
        waiting = self._new or self._old
        self._say_if_behind()
        while waiting and size < _TURN_BYTES:
            turn.append(waiting.popleft())
            size += sum(entry.size for entry in turn[-1].entries)
        return turn

    def waiting(self) -> set[str]:
        return {entry.uri for unit in (*self._new, *self._old) for entry in unit.entries}

    def _say_if_behind(self) -> None:
        waiting = len(self._new) + len(self._old)
        is_late = any(
            time.monotonic() - each[0].settled_at > _BEHIND_SECONDS for each in (self._new, self._old) if each
        )
        if is_late and not self._is_behind:
            note(f"Behind: {counted(waiting, 'file')} to go. None is skipped")
        elif self._is_behind and not waiting:
            note("Caught up")
        self._is_behind = is_late or (self._is_behind and waiting > 0)

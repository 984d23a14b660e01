"""Progress and notes, which go to stderr, and the formats for showing values to a person."""

import math
import os
import re
import reprlib
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from functools import cache
from types import TracebackType
from typing import Any, Self

_CREDENTIALS = re.compile(r"((?:rtsp|http)s?://)\S*@", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Text that cannot steer a terminal, since control characters are spelled out, and that has no URL's password."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], _CREDENTIALS.sub(r"\1***@", str(text)))


def note(message: str) -> None:
    print("\r\x1b[K" * sys.stderr.isatty() + plain(message), file=sys.stderr, flush=True)


@cache
def note_once(message: str) -> None:
    """For what several steps of one job would each say."""
    note(message)


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def offset(seconds: float) -> str:
    """A place in a video, or its length, to the nearest tenth of a second."""
    whole, tenths = divmod(round(10 * seconds), 10)
    return f"{clock(whole)}.{tenths}"


def wall_clock(time: datetime | None) -> str | None:
    """To the nearest second."""
    return (
        None
        if time is None
        else datetime.fromtimestamp(math.floor(time.timestamp() + 0.5), time.tzinfo).strftime("%Y-%m-%d %H:%M:%S")
    )


def footage(seconds: float) -> str:
    if 0 < seconds < 6:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{seconds / 60:.1f} min"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


class Brief:
    """A base for results, so that a dataclass that holds thousands of values still fits a screen."""

    def __repr__(self: Any) -> str:
        short = reprlib.Repr()
        short.maxlevel, short.maxlist, short.maxtuple, short.maxdict, short.maxstring, short.maxother = (
            2,
            2,
            2,
            3,
            80,
            160,
        )
        values = ((each.name, getattr(self, each.name)) for each in fields(self))
        shown = (f"{name}={repr(value) if isinstance(value, Brief) else short.repr(value)}" for name, value in values)
        return f"{type(self).__name__}({', '.join(shown)})"


class Progress:
    """One line that a terminal rewrites in place, and that a log gets twice a minute."""

    hidden = False

    def __init__(self, title: str, total: int, things: str = "videos", total_work: float | None = None) -> None:
        self._title, self._total, self._things = title, total, things
        self._total_work = total if total_work is None else total_work
        self._done, self._work, self._footage_seconds, self._remark = 0, 0.0, 0.0, ""
        self._started = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        self._show()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if not self.hidden:
            note(self._line())

    def advance(self, done: int = 1, work: float | None = None, footage_seconds: float = 0, remark: str = "") -> None:
        """`work` is in the unit of `total_work`, and predicts the time left better than a count does."""
        self._done += done
        self._work += done if work is None else work
        self._footage_seconds += footage_seconds
        self._remark = remark
        if self._done < self._total and time.monotonic() - self._shown > (0.1 if sys.stderr.isatty() else 30):
            self._show()

    def _show(self) -> None:
        self._shown = time.monotonic()
        if self.hidden:
            return
        if sys.stderr.isatty():
            print(f"\r\x1b[K{self._line()}", end="", file=sys.stderr, flush=True)
        else:
            note(self._line())

    def _line(self) -> str:
        elapsed = time.monotonic() - self._started
        parts = [f"{self._title}: {self._done:,}/{self._total:,} {self._things}"]
        if self._footage_seconds:
            parts += [
                f"{footage(self._footage_seconds)} of footage",
                f"{self._footage_seconds / elapsed:,.1f}x real time",
            ]
        if self._done >= self._total:
            parts.append(f"took {clock(elapsed)}")
        elif self._work:
            parts.append(f"{clock(elapsed * max(0, self._total_work / self._work - 1))} left")
        return ", ".join(filter(None, [*parts, self._remark]))


@contextmanager
def without_progress() -> Iterator[None]:
    """For a job that takes a turn every few seconds."""
    Progress.hidden = True
    try:
        yield
    finally:
        Progress.hidden = False


def by_suffix(files: Iterable[str]) -> dict[str, list[str]]:
    """The commonest suffix comes first."""
    kinds = defaultdict(list)
    for file in files:
        kinds[os.path.splitext(file)[1].lower() or "without a suffix"].append(file)
    return dict(sorted(kinds.items(), key=lambda item: -len(item[1])))


def file_kinds(files: Sequence[str]) -> str:
    kinds = [f"{len(own):,} {suffix}" for suffix, own in by_suffix(files).items()]
    return f"{counted(len(files), 'file')} that {'is' if len(files) == 1 else 'are'} not footage: {some(kinds, 8)}"

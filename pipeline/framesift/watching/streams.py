"""Keeping a stream recorded: connecting again when it is lost, and noting each gap."""

import csv
import json
import re
import subprocess
import threading
import time
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from framesift.console import note
from framesift.errors import StorageError, UsageError
from framesift.extraction.children import start_child
from framesift.hashing import digest

_STREAM = re.compile(r"(?:(\w[\w.-]*)=)?((?:rtsp|http)s?://.*)", re.IGNORECASE | re.DOTALL)
_QUICK_TRIES, _QUICK_SECONDS, _SLOW_SECONDS = 60, 0.5, 10


@dataclass(frozen=True)
class Stream:
    name: str
    url: str = field(repr=False)

    @classmethod
    def parse(cls, source: str) -> Self | None:
        """`NAME=URL`, or a URL. Its path may hold a secret too, so a default name has only a digest of that."""
        if not (match := _STREAM.fullmatch(source)):
            return None
        try:
            parts = urllib.parse.urlsplit(match[2])
            host, port = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or "@" in parts.path + parts.fragment:
            raise UsageError("a stream's URL is not valid; in a password, write / as %2F, # as %23 and ? as %3F")
        tag = "".join(chr(ord("g") + int(digit, 16)) for digit in digest([port, parts.path, parts.query])[:4])
        url = f"{parts.scheme}:{match[2].partition(':')[2]}"
        return cls(match[1] or f"{re.sub(r'[^a-z0-9.]', '-', host)}-{tag}", url)


class Recorder:
    def __init__(self, stream: Stream, folder: Path, segment_seconds: float, on_segment: Callable[[str], None]) -> None:
        self._stream, self._folder, self._seconds, self._on_segment = stream, folder, segment_seconds, on_segment
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._segment: Path | None = None
        self._gap: tuple[float, str] | None = None  # When the stream was lost, and why.
        self._tries = 0

    def run(self) -> None:
        """Until `stop`. A full disk ends it, and so does a first try that shows the URL to be wrong."""
        name, is_first = self._stream.name, True
        while (ending := self._connection()) and not self._stopped.is_set():
            kind, cause = ending
            if kind == "storage":
                raise StorageError(f"{cause}; make room, or set watch.keep_gigabytes")
            if kind == "usage" and is_first:
                raise UsageError(f"{name}: {cause}")
            if not self._gap:
                self._gap = self._segment.stat().st_mtime if self._segment else time.time(), cause
                note(f"{name}: no stream ({cause}); trying again")
            is_first, self._tries = False, self._tries + 1
            self._stopped.wait(_QUICK_SECONDS if self._tries < _QUICK_TRIES and kind == "link" else _SLOW_SECONDS)
        self._close_gap()

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()
            if self._process and self._process.stdin:
                self._process.stdin.close()

    def _connection(self) -> tuple[str, str] | None:
        with self._lock:
            if self._stopped.is_set():
                return None
            order = {"url": self._stream.url, "folder": str(self._folder), "seconds": self._seconds}
            process = self._process = start_child("framesift.watching.recorder_process", stdout=subprocess.PIPE)
            assert process.stdin
            assert process.stdout
            process.stdin.write(json.dumps(order).encode() + b"\n")
            process.stdin.flush()
        ending = "link", "the recorder crashed"
        with process:
            for facts in map(json.loads, process.stdout):
                if "segment" in facts:
                    if self._gap:
                        note(f"{self._stream.name}: the stream is back after {time.time() - self._gap[0]:.0f} s")
                    self._close_gap()
                    self._segment, self._tries = Path(facts["segment"]), 0
                    self._on_segment(facts["segment"])
                else:
                    ending = facts["kind"], facts["cause"]
        return ending

    def _close_gap(self) -> None:
        if self._gap:
            (start, cause), self._gap = self._gap, None
            times = (datetime.fromtimestamp(x, UTC).isoformat(timespec="milliseconds") for x in (start, time.time()))
            try:
                with (self._folder / "gaps.csv").open("a", newline="") as file:
                    csv.writer(file).writerows([*[("start", "end", "cause")] * (not file.tell()), (*times, cause)])
            except OSError as error:
                raise StorageError(f"cannot record in {self._folder}: {error.strerror}") from error

"""A stream's recorded segments: their names, and deleting old ones."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

TITLE = "Recorded by framesift watch"
_NAME = "%Y-%m-%dT%H-%M-%S.%f"
_PATH = re.compile(r"/\d{4}-\d\d-\d\d/([\dT-]{19}\.\d{3})Z\.mkv$")


def segment_path(folder: Path, start: float) -> Path:
    moment = datetime.fromtimestamp(start, UTC)
    return folder / moment.date().isoformat() / f"{moment.strftime(_NAME)[:-3]}Z.mkv"


def start_of(path: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(match[1] if (match := _PATH.search(path)) else "", _NAME).replace(tzinfo=UTC)
    return None


def delete_old(scored: Iterable[tuple[str, int]], excess_bytes: float, before: float) -> None:
    """Given paths with their sizes. Only files with a segment's name and title go, the oldest first."""
    for start, path, size in sorted((start, path, size) for path, size in scored if (start := start_of(path))):
        if excess_bytes <= 0 and start.timestamp() >= before:
            break
        with suppress(FileNotFoundError), open(path, "rb") as file:
            if TITLE.encode() in file.read(4096):
                Path(path).unlink()
                excess_bytes -= size
                with suppress(OSError):  # The day's folder goes with its last file, unless it is today's.
                    if start.date() < datetime.now(UTC).date():
                        Path(path).parent.rmdir()

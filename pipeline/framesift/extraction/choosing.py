"""Choosing the part of an archive that a job reads. What is left out keeps its results."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import Annotated

from pydantic import BeforeValidator, PositiveInt

from framesift.cameras.naming import assign_cameras, matches
from framesift.cameras.paths import moment_in
from framesift.cameras.times import Recording, possible_starts
from framesift.errors import StorageError, VideoError
from framesift.reviewing.scope import Scope
from framesift.settings import Settings, listed
from framesift.sources.content import Content
from framesift.sources.footage import Found
from framesift.sources.source import Source
from framesift.store import Store

FORGOTTEN = "as forgotten; --set recall=true reads them again"
_LONGEST_FILE_SECONDS = 86_400

Globs = Annotated[tuple[str, ...], BeforeValidator(listed)]
TimeText = Annotated[str, BeforeValidator(str)]


class Choice(Settings):
    include: Globs = ()
    """Read only the videos whose path, or one of whose folders, ends as one of these globs."""
    exclude: Globs = ()
    """Leave out those that match one of these."""
    since: TimeText | None = None
    """Read only footage from this time on, by the times in the paths."""
    until: TimeText | None = None
    """Likewise. A date alone includes that day."""
    limit: PositiveInt | None = None
    """Of what remains, only this many: the first by name."""
    recall: bool = False
    """Read forgotten videos again."""


def choose(store: Store, choice: Choice, found: Found) -> Found:
    videos, left_out = found.videos, {}

    def keep(reason: str, kept: Iterable[Source]) -> None:
        nonlocal videos
        count, videos = len(videos), list(kept)
        left_out[reason] = count - len(videos)

    if choice.include:
        keep("by --include", (each for each in videos if any(matches(each.name, x) for x in choice.include)))
    keep("by --exclude", (each for each in videos if not any(matches(each.name, x) for x in choice.exclude)))
    if (scope := Scope.parse(None, choice.since, choice.until, store.zone())).is_timed:
        times = _times(store, videos)
        keep("for having no time in the path", (each for each in videos if each.uri in times))
        keep("by their time", (x for x in videos if times[x.uri][0] < scope.until and times[x.uri][1] > scope.since))
    if not choice.recall:
        keep(FORGOTTEN, _remembered(store, videos))
    keep("by --limit", videos[: choice.limit])
    return replace(found, videos=videos, left_out={reason: count for reason, count in left_out.items() if count})


def _times(store: Store, videos: list[Source]) -> dict[str, tuple[float, float]]:
    """The earliest start and latest end of each. One that has not been read may last until its camera's next."""
    zone, rows = store.zone(), {row.uri: row for row in store.videos.all().values()}
    cameras = assign_cameras({each.name: each.uri for each in videos}, store.cameras())
    times, dated = {}, defaultdict(list)
    for each in videos:
        row = row if (row := rows.get(each.uri)) and row.stamp == each.stamp and row.seconds else None
        recording = Recording(each.name, each.uri, row.end_seconds if row else 0, row.recorded_at if row else None)
        if starts := [start.timestamp() for start in possible_starts(recording, zone)]:
            dated[cameras[each.name]].append((max(starts), min(starts), recording))
        elif day := moment_in(each.name).day:
            first, last = (datetime.combine(day + timedelta(days), time(), zone).timestamp() for days in (0, 1))
            times[each.uri] = first, last
    for own in dated.values():
        following, current = float("inf"), float("inf")
        for latest, earliest, recording in sorted(own, key=lambda each: -each[0]):
            following, current = (current if latest < current else following), latest
            end = latest + recording.seconds if recording.seconds else min(following, latest + _LONGEST_FILE_SECONDS)
            times[recording.uri] = earliest, end
    return times


def _remembered(store: Store, videos: list[Source]) -> list[Source]:
    """Without the footage that was forgotten, under whatever name. A copy that has results of its own stays."""
    if not (forgotten := store.forgotten.read()):
        return videos
    stored = {row.uri for row in store.videos.all().values()}

    def is_forgotten(source: Source) -> bool:
        with suppress(StorageError, VideoError):  # Extraction meets the same error, and reports it.
            return forgotten.holds(source.uri, source.stamp, source.size, Content(source, store.unpacked).fingerprint)
        return False

    return [each for each in videos if each.uri in stored or not is_forgotten(each)]

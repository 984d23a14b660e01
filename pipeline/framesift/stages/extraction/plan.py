"""Giving each source its id, and finding what is left to do."""

import bisect
from collections.abc import Iterable
from dataclasses import replace

from framesift.errors import UsageError
from framesift.hashing import digest
from framesift.sources.source import Source
from framesift.stages.extraction.tasks import Task
from framesift.storage import in_parallel, locate
from framesift.store import Store, VideoRow
from framesift.store.folder import file_name
from framesift.store.sets import Recipe


def identify(sources: Iterable[Source], rows: dict[str, VideoRow]) -> dict[str, Source]:
    """A file that is already stored keeps its id, whatever the source is called this time."""
    known = {row.uri: row.video for row in rows.values()}
    videos: dict[str, Source] = {}
    for source in sources:
        video = known.get(source.uri, source.name)
        row = rows.get(video)
        if video in videos:
            raise _clash(video, videos[video].uri, source.uri)
        if row and row.uri != source.uri and not _has_moved(row, source):
            raise _clash(video, row.uri, source.uri)
        videos[video] = source
    return videos


def _has_moved(row: VideoRow, source: Source) -> bool:
    return bool(row.source) and row.stamp == source.stamp and not locate(Source.from_json(row.source or "").file).stat()


def _clash(video: str, first: str, second: str) -> UsageError:
    return UsageError(
        f"{first} and {second} would both be the video '{video}'; "
        "give each source a name of its own, as in north=/mnt/a/cctv south=/mnt/b/cctv"
    )


def refresh(store: Store, videos: dict[str, Source], rows: dict[str, VideoRow]) -> dict[str, VideoRow]:
    """Withdraw the results of what has changed, follow what has moved, and return the rows that stand."""
    uris = sorted(source.uri for source in videos.values())

    def outdated(row: VideoRow) -> bool:
        if row.video in videos:
            return row.stamp != videos[row.video].stamp
        # An archive or folder that could not be opened, and now can.
        inside = bisect.bisect_left(uris, f"{row.uri}/")
        return row.status == "failed" and "".join(uris[inside : inside + 1]).startswith(f"{row.uri}/")

    standing = {video: row for video, row in rows.items() if not outdated(row)}
    store.withdraw(rows.keys() - standing.keys(), standing.values())
    moved = [
        replace(row, uri=source.uri, source=source.to_json())
        for video, source in videos.items()
        if (row := standing.get(video)) and (row.uri != source.uri or _has_shifted(row, source))
    ]
    in_parallel(store.videos.put, moved, store.root)
    return standing | {row.video: row for row in moved}


def _has_shifted(row: VideoRow, source: Source) -> bool:
    """The same member of an archive that was rewritten around it."""
    return bool(source.parts) and replace(Source.from_json(row.source or ""), name=source.name) != source


def pending(
    store: Store, videos: dict[str, Source], rows: dict[str, VideoRow], recipes: dict[str, Recipe], retry_failed: bool
) -> list[Task]:
    digests = {name: digest(recipe) for name, recipe in recipes.items()}
    present = {
        name: store.features(name).file_names() if store.features(name).check(recipe, replace=True) else set()
        for name, recipe in recipes.items()
    }
    tasks = []
    for video, source in videos.items():
        row, file = rows.get(video), file_name(video)
        given_up = row.failed_recipes if row and not (row.retry or retry_failed) else []
        lacking = {
            name: recipe for name, recipe in digests.items() if file not in present[name] and recipe not in given_up
        }
        if lacking:
            tasks.append(Task(video, source, lacking, row))
    return tasks

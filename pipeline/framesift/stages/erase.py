"""Clear out the results of footage that has expired, or that the user wants forgotten."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from framesift.console import some
from framesift.errors import UsageError
from framesift.files import in_parallel, locate
from framesift.searching.index import drop_indexes
from framesift.sources.source import Source
from framesift.store import ScoreSet, Store, VideoRow


@dataclass(frozen=True)
class Holdings:
    """What OUT holds of one video."""

    video: str
    sets: list[str]
    events: int
    marks: int


def prune(store: Store, delete: bool) -> list[str]:
    """The videos whose file no longer exists. With `delete`, no trace of them stays."""
    sources = {video: Source.from_json(row.source) for video, row in store.videos.all().items() if row.source}
    files = sorted({source.file for source in sources.values()})
    gone = dict(zip(files, in_parallel(lambda file: locate(file).is_gone(), files, store.root), strict=True))
    # A link into an unmounted disk says nothing of the videos behind it.
    links = tuple(f"{video}/" for video, source in sources.items() if source.unreachable and not gone[source.file])
    expired = {video for video, source in sources.items() if gone[source.file] and not video.startswith(links)}
    if delete and expired:
        _erase(store, expired)
    if delete:
        store.planned.remove()
    return sorted(expired)


def forget(store: Store, names: Sequence[str], delete: bool) -> list[Holdings]:
    """What OUT holds of these videos and their further lenses. With `delete` it goes, and runs leave them out."""
    rows = store.videos.all()
    files = {_file_of(_meant(name, rows)) for name in names}
    chosen = [row for row in rows.values() if row.video.startswith(tuple(files)) and _file_of(row) in files]
    marks, contents = Counter(each.video for each in store.marks.all()), [(x, x.contents()) for x in store.sets()]
    holdings = []
    for video in (row.video for row in chosen):
        sets = [each for each, held in contents if video in held]
        events = sum(len(each.events(video)) for each in sets if isinstance(each, ScoreSet))
        holdings.append(Holdings(video, [f"{each.noun}/{each.name}" for each in sets], events, marks[video]))
    if delete:
        store.forgotten.add((row, Source.from_json(row.source).size) for row in chosen if row.source)
        _erase(store, {row.video for row in chosen})
    return holdings


def _meant(name: str, rows: dict[str, VideoRow]) -> VideoRow:
    """By its id, its path, or an end of its id that only it has."""
    if name in rows:
        return rows[name]
    paths = (name, os.path.realpath(name))
    found = [x for x in rows.values() if x.uri in paths] or [x for x in rows.values() if x.video.endswith(f"/{name}")]
    if len(found) != 1:
        others = f"could be {some(row.video for row in found)}" if found else "is no video's id or path in OUT"
        raise UsageError(f"'{name}' {others}; nothing was erased")
    return found[0]


def _file_of(row: VideoRow) -> str:
    is_lens = row.source and Source.from_json(row.source).track is not None
    return row.video.rpartition("#")[0] if is_lens else row.video


def _erase(store: Store, videos: Collection[str]) -> None:
    drop_indexes(store)
    store.erase(videos)
    store.videos.all(update_index=True)

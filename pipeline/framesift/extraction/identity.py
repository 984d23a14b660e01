"""Which stored video each file is: by its place, or else by its content. An error is never evidence of a change."""

import bisect
import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from framesift.console import Progress
from framesift.errors import StorageError, UsageError, VideoError
from framesift.files import in_parallel, locate
from framesift.sources.content import FINGERPRINT_PROVES_BYTES, Content
from framesift.sources.source import Source
from framesift.store import Store, VideoRow

Likeness = Literal["same", "doubtful", "other"]


def identify(store: Store, sources: Iterable[Source], rows: dict[str, VideoRow]) -> dict[str, Source]:
    """Each source by its video's id. The rows of files that were only moved or touched are updated, also in `rows`.

    Afterwards, a row with another `uri` or `stamp` than its source holds the results of footage that may differ.
    """
    at = {row.uri: row for row in rows.values()}
    further = {f"{row.video}#{track}" for row in rows.values() for track in row.lenses or ()}
    contents = [Content(source, store.unpacked) for source in sources]
    placed = {row.video: each for each in contents if (row := at.get(each.source.uri)) and row.status != "failed"}
    newcomers = [each for each in contents if not (row := at.get(each.source.uri)) or row.status == "failed"]
    uris = {each.source.uri for each in contents}
    absent = [row for row in rows.values() if row.uri not in uris and not row.imported and row.video not in further]
    placed |= _recognise(store, newcomers, absent)
    videos = {video: content.source for video, content in placed.items()}
    recognised = {source.uri for source in videos.values()}
    for source in (each.source for each in newcomers if each.source.uri not in recognised):
        videos[at[source.uri].video if source.uri in at else _new_id(source, videos, rows)] = source
    _follow(store, placed, rows)
    _drop_outdated_failures(store, videos, rows)
    return dict(sorted(videos.items()))


def identify_lenses(store: Store, videos: dict[str, Source], rows: dict[str, VideoRow]) -> dict[str, Source]:
    """The further lenses in these videos, which are known once a file has been read. Their rows follow the file too."""
    current = [row for video, x in videos.items() if (row := rows.get(video)) and row.lenses and row.stamp == x.stamp]
    lenses = {f"{row.video}#{n}": videos[row.video].lens(n) for row in current for n in row.lenses or ()}
    _follow(store, {video: Content(x, store.unpacked) for video, x in lenses.items() if video in rows}, rows)
    _drop_outdated_failures(store, lenses, rows)
    return lenses


def _recognise(store: Store, newcomers: list[Content], absent: list[VideoRow]) -> dict[str, Content]:
    """The new files that are stored videos in another place. One of another name counts if the original has gone."""
    sizes = {row.video: _source_of(row).size for row in absent} if newcomers else {}
    known_sizes = set(sizes.values())
    candidates = [each for each in newcomers if each.source.size in known_sizes and not each.source.problem]
    alike: dict[tuple[int, str | None], list[VideoRow]] = defaultdict(list)
    for row in absent if candidates else ():
        alike[sizes[row.video], row.fingerprint or _file_name(row.uri)].append(row)

    def matches(content: Content) -> list[tuple[int, str, Content]]:
        source, found = content.source, []
        with suppress(StorageError, VideoError):
            for key in (content.fingerprint(), _file_name(source.uri)):  # A failed video has only its name.
                for row in alike.get((source.size, key), ()):
                    if (row.video == source.name or _is_gone(row)) and _may_be(row, content):
                        found.append((-_shared_tail(row.uri, source.uri), row.video, content))
        progress.advance()
        return found

    if not candidates:
        return {}
    with Progress("Comparing new files with stored ones", len(candidates), "files") as progress:
        pairs = itertools.chain.from_iterable(in_parallel(matches, candidates, locate(candidates[0].source.file)))
    recognised, taken = dict[str, Content](), set()
    for _, video, content in sorted(pairs, key=lambda pair: pair[:2]):
        if video not in recognised and content not in taken:
            recognised[video] = content
            taken.add(content)
    return recognised


def _may_be(row: VideoRow, content: Content) -> bool:
    likeness = "doubtful" if row.status == "failed" else _compare(row, content)
    return likeness == "same" or (likeness == "doubtful" and _shared_tail(row.uri, content.source.uri) > 0)


def _compare(row: VideoRow, content: Content) -> Likeness:
    source = content.source
    stored = _source_of(row)
    if (source.size, source.places) != (stored.size, stored.places) or content.fingerprint() != row.fingerprint:
        return "other"
    only_moved = source.stamp == row.stamp and _shared_tail(row.uri, source.uri)
    if only_moved or source.size <= FINGERPRINT_PROVES_BYTES:
        return "same"
    if row.crc32 is None:  # Only decoding it again and comparing the features can tell.
        return "doubtful"
    return "same" if content.crc32() == row.crc32 else "other"


def _follow(store: Store, placed: dict[str, Content], rows: dict[str, VideoRow]) -> None:
    def follow(video: str) -> None:
        row, source = rows[video], placed[video].source
        with suppress(StorageError, VideoError):  # Extraction meets the same error, and reports it.
            if row.status == "failed":
                moved[video] = replace(row, uri=source.uri, source=replace(source, stamp=row.stamp).to_json())
            elif (row.uri, row.stamp) == (source.uri, source.stamp) or _compare(row, placed[video]) == "same":
                moved[video] = replace(row, uri=source.uri, stamp=source.stamp, source=source.to_json(), camera=None)

    moved: dict[str, VideoRow] = {}
    if differing := [video for video, each in placed.items() if _differs(rows[video], each.source)]:
        in_parallel(follow, differing, locate(placed[differing[0]].source.file))
    in_parallel(store.videos.put, moved.values(), store.root)
    rows |= moved


def _differs(row: VideoRow, source: Source) -> bool:
    """In its place or stamp, or as a member of an archive that was rewritten around it."""
    if source.problem:
        return False
    shifted = bool(source.parts) and replace(_source_of(row), name=source.name) != source
    return shifted or (row.uri, row.stamp) != (source.uri, source.stamp)


def _new_id(source: Source, videos: dict[str, Source], rows: dict[str, VideoRow]) -> str:
    """Its name; with a number if that belongs to a video which has since been renamed."""
    for video in _numbered(source.name):
        row = rows.get(video)
        holder = videos.get(video) or (_source_of(row) if row and not row.imported else None)
        if not (row or holder) or (row and row.status == "failed" and video not in videos and _is_gone(row)):
            break
        if holder is None or holder.name == source.name:
            raise UsageError(
                f"{holder.uri if holder else rows[video].uri} and {source.uri} would both be the video '{video}'; "
                "give each source a name of its own, as in north=/mnt/a/cctv south=/mnt/b/cctv"
            )
    return video


def _numbered(name: str) -> Iterator[str]:
    yield name
    stem, suffix = posixpath.splitext(name)
    yield from (f"{stem} ({number}){suffix}" for number in itertools.count(2))


def _drop_outdated_failures(store: Store, videos: dict[str, Source], rows: dict[str, VideoRow]) -> None:
    """Those of files that have changed, and of archives and folders that could not be opened and now can."""
    if not (failed := [row for row in rows.values() if row.status == "failed"]):
        return
    owners = {source.uri: video for video, source in videos.items()}
    paths = sorted([*owners, *(source.name for source in videos.values())])

    def holds_videos(folder: str) -> bool:
        return "".join(paths[(place := bisect.bisect_left(paths, f"{folder}/")) : place + 1]).startswith(f"{folder}/")

    def is_outdated(row: VideoRow) -> bool:
        if source := videos.get(row.video):
            return (row.uri, row.stamp) != (source.uri, source.stamp)
        return row.uri in owners or holds_videos(row.uri) or holds_videos(row.video)

    store.videos.remove([rows.pop(row.video).video for row in failed if is_outdated(row)])


def _source_of(row: VideoRow) -> Source:
    return Source.from_json(row.source or "")


def _is_gone(row: VideoRow) -> bool:
    with suppress(StorageError):
        return locate(_source_of(row).file).is_gone()
    return False


def _file_name(uri: str) -> str:
    return uri.rpartition("/")[2]


def _shared_tail(first: str, second: str) -> int:
    """How many names two paths have in common, counted from the file up."""
    return len(posixpath.commonprefix([first.split("/")[::-1], second.split("/")[::-1]]))

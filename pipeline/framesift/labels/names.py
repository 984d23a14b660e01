"""Matching the names in people's files to stored videos, and what benchmark names say about a video."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from framesift.errors import UsageError
from framesift.sources.source import VIDEO_SUFFIXES
from framesift.store import VideoRow

_SUFFIXES = re.compile(f"({'|'.join(map(re.escape, VIDEO_SUFFIXES))})?(\\.npy)?$", re.IGNORECASE)
_XD_LABEL = re.compile(r"_label_(A|(?:B[12456]|G)(?:-(?:B[12456]|G|0))*)(?![a-z0-9])", re.IGNORECASE)
_XD_CLASSES = {"B1": "Fighting", "B2": "Shooting", "B4": "Riot", "B5": "Abuse", "B6": "Car_accident", "G": "Explosion"}
_UCF_CLASSES = (
    *("Abuse", "Arrest", "Arson", "Assault", "Burglary", "Explosion", "Fighting", "RoadAccidents", "Robbery"),
    *("Shooting", "Shoplifting", "Stealing", "Vandalism"),
)


def path_parts(name: str) -> list[str]:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").split("/")


def stem(name: str) -> str:
    """The file name without a video's or an array's suffix. XD-Violence's names have dots of their own."""
    return _SUFFIXES.sub("", path_parts(name)[-1])


def xd_label(name: str) -> str | None:
    match = _XD_LABEL.search(stem(name))
    return match[1].upper() if match else None


def classes_in_name(name: str) -> tuple[str, ...] | None:
    """By the conventions of UCF-Crime and XD-Violence: () for a normal video, None if the name does not say."""
    if label := xd_label(name):
        return tuple(_XD_CLASSES[code] for code in label.split("-") if code in _XD_CLASSES)
    if stem(name).lower().startswith("normal_videos"):
        return ()
    return next(((kind,) for kind in _UCF_CLASSES if re.match(rf"{kind}\d", stem(name), re.IGNORECASE)), None)


class VideoNames:
    """Names match by stem, in any letter case. Folders only tell videos apart: downloads and lists differ in them."""

    def __init__(self, candidates: Iterable[VideoRow], everything: Iterable[VideoRow]) -> None:
        self._by_stem = defaultdict(list)
        for row in candidates:
            self._by_stem[stem(row.video).casefold()].append(row)
        self._folders = {folder.casefold() for row in everything for folder in path_parts(row.video)[-2:-1]}

    def match(self, names: Iterable[str]) -> dict[str, VideoRow]:
        """The video that each name means; of copies, the first. Names that mean none are left out."""
        found = {name: best for name in names if (best := self._best(name))}
        closest: dict[str, int] = defaultdict(int)
        for depth, row in found.values():
            closest[row.video] = max(closest[row.video], depth)
        # cam1/0001.mp4 claims that video, so cam2/0001.mp4 must mean another.
        return {
            name: row
            for name, (depth, row) in found.items()
            if depth == closest[row.video] or len(path_parts(name)) == 1
        }

    def _best(self, name: str) -> tuple[int, VideoRow] | None:
        namesakes = self._by_stem.get(stem(name).casefold(), [])
        ranked = [
            (_likeness(name, row), row) for row in namesakes if not all(disagree(name, x) for x in (row.video, row.uri))
        ]
        if not ranked:
            return None
        top = max(likeness for likeness, _ in ranked)
        rows = [row for likeness, row in ranked if likeness == top]
        folder = path_parts(name)[-2:-1]
        if not top[0] and folder and folder[0].casefold() in self._folders and classes_in_name(name) is None:
            return None  # that folder is here, and this video is not in it
        if other := next((row for row in rows if row.fingerprint != rows[0].fingerprint), None):
            raise UsageError(
                f"'{name}' could be {rows[0].video} or {other.video}, which differ; add the folder to the name"
            )
        return top[0], rows[0]


def disagree(name: str, other: str) -> bool:
    """Whether the folders of two namesakes show that they are different videos.

    A benchmark's names are unique anywhere. A list or a folder of arrays may have an outermost name of its own, which
    counts only if it is numbered as the other is, as day1 and day2 are.
    """
    folders = (path_parts(each.casefold())[-2::-1] for each in (name, other))
    for depth, (ours, theirs) in enumerate(zip(*folders, strict=False)):
        if ours != theirs and classes_in_name(name) is None:
            is_sibling = re.sub(r"\d+", "0", ours) == re.sub(r"\d+", "0", theirs)
            return is_sibling or (depth > 0 and not name.lower().endswith(".npy"))
    return False


def _likeness(name: str, row: VideoRow) -> tuple[int, bool, bool]:
    """Folders in common, counted from the file up; being readable; having the very same file name."""
    *folders, file = path_parts(name)
    *stored_folders, stored_file = path_parts(row.video)
    depth = 0
    for folder, stored in zip(reversed(folders), reversed(stored_folders), strict=False):
        if folder.casefold() != stored.casefold():
            break
        depth += 1
    return depth, row.status != "failed", file == stored_file

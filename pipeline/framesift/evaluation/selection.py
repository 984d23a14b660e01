"""Which videos are evaluated, and which should have been."""

from collections.abc import Sequence
from dataclasses import dataclass

from framesift.console import some
from framesift.errors import UsageError
from framesift.labels.annotations import Annotation
from framesift.labels.names import VideoNames, classes_in_name, disagree, path_parts, stem, xd_label
from framesift.store import VideoRow

_XD_TEST_NORMALS = 300


@dataclass(frozen=True)
class Selection:
    videos: dict[str, tuple[VideoRow, Annotation]]  # by the annotation's name, which all score sets share
    missing: list[str]
    failed: list[str]
    partial: list[str]
    unlisted_normal: int


def select(
    annotations: Sequence[Annotation],
    split: Sequence[str] | None,
    scored: Sequence[VideoRow],
    everything: Sequence[VideoRow],
) -> Selection:
    names = VideoNames([*scored, *(row for row in everything if row.status == "failed")], everything)
    wanted = list(annotations) if split is None else _within(split, annotations)
    unlisted = _unlisted_xd_normals(annotations, everything) if split is None else []
    matched = names.match(annotation.name for annotation in wanted + unlisted)
    by_video: dict[str, tuple[VideoRow, Annotation]] = {}
    for annotation in wanted + unlisted:
        if row := matched.get(annotation.name):
            earlier = by_video.get(row.video)
            by_video[row.video] = row, _merged(earlier[1], annotation, row) if earlier else annotation
    return Selection(
        videos={each.name: (row, each) for row, each in by_video.values() if row.status != "failed"},
        missing=list(dict.fromkeys(each.name for each in wanted + unlisted if each.name not in matched)),
        failed=[video for video, (row, _) in by_video.items() if row.status == "failed"],
        partial=[video for video, (row, _) in by_video.items() if row.status == "partial"],
        unlisted_normal=len(unlisted),
    )


def _folder(name: str) -> str:
    return "".join(path_parts(name)[-2:-1]).casefold()


def _same_place(first: str, second: str) -> bool:
    """For two names with one stem. A benchmark's names are unique whatever their folders."""
    return (
        classes_in_name(first) is not None
        or not (_folder(first) and _folder(second))
        or (_folder(first) == _folder(second) and not disagree(first, second))
    )


def _merged(first: Annotation, second: Annotation, row: VideoRow) -> Annotation:
    if not _same_place(first.name, second.name):
        raise UsageError(f"{second.origin}: both '{first.name}' and '{second.name}' match {row.video}; use its folder")
    return first.merged(second)


def _within(split: Sequence[str], annotations: Sequence[Annotation]) -> list[Annotation]:
    by_stem: dict[str, list[Annotation]] = {}
    for annotation in annotations:
        by_stem.setdefault(stem(annotation.name).casefold(), []).append(annotation)
    wanted, unlabelled = [], []
    for name in split:
        if found := [each for each in by_stem.get(stem(name).casefold(), []) if _same_place(name, each.name)]:
            if other := next((each for each in found if not _same_place(found[0].name, each.name)), None):
                raise UsageError(f"the split's '{name}' could be {found[0].name} or {other.name}; add its folders")
            wanted += found
        elif classes_in_name(name) == ():
            wanted.append(Annotation(name, "the split"))
        else:
            unlabelled.append(name)
    if unlabelled:
        raise UsageError(
            f"the split has videos with no annotation: {some(unlabelled)}; list a normal one with no times"
        )
    return wanted


def _unlisted_xd_normals(annotations: Sequence[Annotation], rows: Sequence[VideoRow]) -> list[Annotation]:
    """XD-Violence's own file lists only the violent videos."""
    if not all(xd_label(annotation.name) not in (None, "A") for annotation in annotations):
        return []
    listed = {stem(annotation.name).casefold() for annotation in annotations}
    others = {stem(row.video): xd_label(row.video) for row in rows if stem(row.video).casefold() not in listed}
    normal = [name for name, label in others.items() if label == "A"]
    if normal and (len(normal) > _XD_TEST_NORMALS or set(others.values()) - {"A", None}):
        raise UsageError(
            "the store holds more than XD-Violence's test set, and these annotations do not say which normal videos "
            "are in it; pass --split with a list of the test videos, or with their zip or folder"
        )
    return [Annotation(name, "its name") for name in normal]

"""The videos that a model trains on, and their features."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from framesift.arrays import Integers
from framesift.console import Progress, note, some
from framesift.errors import UsageError
from framesift.labels.folders import load_labels, load_split
from framesift.labels.names import VideoNames, stem
from framesift.labels.splits import label_in_name
from framesift.store import Store, VideoRow
from framesift.store.features import Features, common_timeline

Videos = Iterator[tuple[list[Features], bool]]  # Each video's open feature sets, and whether it is anomalous.


def choose_videos(
    train_split: str | None, split: str | None, supervised: bool, rows: list[VideoRow], everything: list[VideoRow]
) -> tuple[list[tuple[VideoRow, bool]], list[str]]:
    """Each video once, however many copies there are, with its label; and the listed names that match none."""
    names = VideoNames(rows, everything)
    tested = {_identity(row) for row in names.match(load_split(split)).values()} if split else set()
    if train_split:
        labels = load_labels(train_split) if supervised else dict.fromkeys(load_split(train_split), False)
        found = names.match(labels)
        labelled, missing = (
            [(row, labels[name]) for name, row in found.items()],
            [name for name in labels if name not in found],
        )
        if leaked := [row.video for row, _ in labelled if _identity(row) in tested]:
            raise UsageError(f"these videos are in both the training and the test split: {some(leaked)}")
    else:
        rest = [row for row in rows if _identity(row) not in tested]
        labelled, missing = [(row, supervised and label_in_name(row.video, "with no --split")) for row in rest], []
        if supervised and not split:
            note("No split was given, so every stored video is trained on, test videos included")
    videos: dict[tuple[str, str | None], tuple[VideoRow, bool]] = {}
    for row, label in sorted(labelled, key=lambda pair: pair[0].video):
        if videos.setdefault(_identity(row), (row, label))[1] != label:
            raise UsageError(f"{row.video} is labelled both normal and anomalous")
    if not videos:
        raise UsageError(
            f"no training video has these features{'; the list has ' + some(missing, 3) if missing else ''}"
        )
    if supervised and len({label for _, label in videos.values()}) < 2:
        raise UsageError("training needs both normal and anomalous videos, and these all have one label")
    return list(videos.values()), missing


def _identity(row: VideoRow) -> tuple[str, str | None]:
    return stem(row.video), row.fingerprint


def open_sets(store: Store, names: Sequence[str], row: VideoRow, stack: ExitStack) -> list[Features]:
    return [stack.enter_context(store.features(name).open(row.video)) for name in names]


def read_videos(store: Store, names: Sequence[str], videos: list[tuple[VideoRow, bool]]) -> Videos:
    with Progress("Reading features", len(videos)) as progress:
        for row, label in videos:
            with ExitStack() as stack:
                sets = open_sets(store, names, row, stack)
                try:
                    common_timeline(sets)
                except UsageError as error:
                    raise UsageError(f"{row.video}: {error}") from None
                yield sets, label
            progress.advance()


def evenly(length: int, most: int) -> Integers:
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.int64)

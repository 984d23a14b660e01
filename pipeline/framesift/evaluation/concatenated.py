"""One gt.npy for a whole test set, cut into its videos by their list and their lengths."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from framesift.console import some
from framesift.errors import UsageError
from framesift.evaluation.reduction import frame_labels
from framesift.labels.annotations import Annotation, from_mask
from framesift.labels.names import VideoNames
from framesift.store import VideoRow

_SNIPPET = 16
_CROP = re.compile(r"(__\d|_i3d)(?=\.npy$)", re.IGNORECASE)
# Code bases give a video its frames, or only those of its whole snippets, or fill up the last snippet.
_LENGTHS: tuple[Callable[[int], int], ...] = (
    lambda frames: frames,
    lambda frames: frames // _SNIPPET * _SNIPPET,
    lambda frames: -(-frames // _SNIPPET) * _SNIPPET,
    lambda frames: (frames - 1) // _SNIPPET * _SNIPPET,
)


def listed_videos(split: Sequence[str]) -> list[str]:
    """A list of feature files may have a line for each crop."""
    return list(dict.fromkeys(_CROP.sub("", name) for name in split))


def cut(whole: Annotation, split: Sequence[str], rows: Sequence[VideoRow]) -> list[Annotation]:
    """Only an exact fit counts, since one wrong length would shift every later video's labels."""
    readable = [row for row in rows if row.status != "failed"]
    found = VideoNames(readable, rows).match(split)
    if absent := [name for name in split if name not in found]:
        raise UsageError(f"cutting {whole.origin} needs every listed video's length, and OUT lacks {some(absent)}")
    options = [[length(found[name].frames) for name in split] for length in _LENGTHS]
    if not (lengths := next((each for each in options if sum(each) == whole.frames), None)):
        raise UsageError(
            f"{whole.origin} has {whole.frames:,} labels, but the listed videos have {sum(options[0]):,} frames, "
            f"or {sum(options[1]):,} in whole snippets; check the list and the videos' lengths"
        )
    parts = np.split(frame_labels(sum(lengths), None, whole, complete=True), np.cumsum(lengths)[:-1])
    return [from_mask(name, whole.origin, part) for name, part in zip(split, parts, strict=True) if part.size]

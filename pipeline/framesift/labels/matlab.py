"""Ground truth that came from MATLAB, where frames count from 1 and an interval includes its end."""

import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from framesift.errors import UsageError
from framesift.files import Location
from framesift.labels.annotations import Annotation, from_mask
from framesift.labels.names import classes_in_name, path_parts
from framesift.user_files import read_lines

_ENTRY = re.compile(r"TestVideoFile\s*\{\s*(end\s*\+\s*1|\d+)\s*\}\s*\.gt_frame\s*=\s*(.*?)\s*;?", re.IGNORECASE)
_RANGE = re.compile(r"(\d+)(?::(\d+))?")
_NORMAL_MARK = 0.05  # UCF-Crime's evaluation code takes this first frame to mean a normal video.


def read_script(file: Location) -> list[Annotation]:
    """UCSD's `.m` file. It has an entry for each of Test001, Test002 and so on. It is parsed, and never run."""
    found: dict[int, Annotation] = {}
    for number, line in read_lines(file):
        code, origin = line.partition("%")[0].strip(), f"{file}, line {number}"
        if "gt_frame" not in code.lower():
            continue
        entry = _ENTRY.fullmatch(code)
        words = re.findall(r"[^\s,\[\]]+", re.sub(r"\s*:\s*", ":", entry[2])) if entry else []
        ranges = [(int(x[1]), int(x[2] or x[1])) for word in words if (x := _RANGE.fullmatch(word))]
        if not entry or len(ranges) < len(words):
            raise UsageError(f"{origin}: expected a line like TestVideoFile{{end+1}}.gt_frame = [5:90, 140:200];")
        place = int(entry[1]) if entry[1].isdigit() else max(found, default=0) + 1
        found[place] = _annotation(f"Test{place:03}", origin, ranges)
    if not found:
        raise UsageError(f"{file}: no gt_frame entries in it, as UCSD's ground truth has")
    return list(found.values())


def read_mat(name: str, data: bytes) -> list[Annotation]:
    """One video's file of UCF-Crime or Avenue, or the `gt` that many code bases keep for a whole test set."""
    from scipy.io import loadmat

    try:
        variables = loadmat(io.BytesIO(data))
    except Exception as error:  # Each kind of damage has its own.
        raise UsageError(f"{name}: not a MATLAB file of version 7 or earlier ({error})") from None
    stem = path_parts(name)[-1][: -len(".mat")]
    if "volLabel" in variables and (avenue := re.fullmatch(r"(\d+)_label", stem, re.IGNORECASE)):
        frames = np.array([np.any(mask) for mask in variables["volLabel"].ravel()])
        return [from_mask(f"{int(avenue[1]):02}", name, frames)]
    if "gt" in variables and variables["gt"].dtype == object:
        cells = enumerate(variables["gt"].ravel(), start=1)
        return [_annotation(f"{place:02}", name, _rows(np.transpose(cell), name)) for place, cell in cells]
    for struct in (each for each in variables.values() if isinstance(each, np.ndarray) and each.size == 1):
        for field in {"Anno", "Ann"}.intersection(struct.dtype.names or ()):
            rows = [row for row in _rows(struct[field].item(), name) if row[0] not in (_NORMAL_MARK, -1)]
            return [_annotation(stem, name, [(max(start, 1), end) for start, end in rows])]
    raise UsageError(f"{name}: it has neither UCF-Crime's Anno, nor Avenue's volLabel as N_label.mat, nor cells in gt")


def _rows(array: Any, origin: str) -> list[tuple[float, float]]:
    if array.size and (array.dtype.kind not in "iuf" or array.shape[1:] != (2,) or not np.isfinite(array).all()):
        raise UsageError(f"{origin}: expected a first and a last frame for each interval")
    return [(start, end) for start, end in array.reshape(-1, 2).tolist()]


def _annotation(name: str, origin: str, ranges: Iterable[tuple[float, float]]) -> Annotation:
    intervals = tuple((start - 1, end) for start, end in ranges)
    if wrong := next((each for each in intervals if not 0 <= each[0] < each[1]), None):
        raise UsageError(f"{origin}: {wrong[0] + 1:g} to {wrong[1]:g} is not an interval of frames that count from 1")
    return Annotation(name, origin, intervals, classes=classes_in_name(name) or ())

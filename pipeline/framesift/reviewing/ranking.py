"""Marks teach: look-alikes of confirmed incidents rise, and those of dismissed ones sink."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from framesift.arrays import Floats, unit
from framesift.errors import StorageError
from framesift.files import in_parallel
from framesift.files.parquet import read_parquet, write_parquet
from framesift.hashing import digest
from framesift.store import Store, VideoRow

_REACH = 0.1  # A mark's pull falls by a factor of e for each such step in cosine.
_DOUBT = 0.5  # It keeps one mark from deciding alone.
_LOOK_SNIPPETS = 2  # A look is the mean of an event's snippets that lie this near to its peak.

Frames = tuple[int, int, int]  # An event's first frame, its peak, and its last frame.


def priorities(scores: Floats, looks: Floats, marked_looks: Floats, surprises: Floats) -> Floats:
    """The scores, corrected by a Gaussian process over how far each mark was from its incident's score.

    It works with marks of one sort alone, and leaves what resembles none of them where it was.
    """

    def kernel(first: Floats, second: Floats) -> Floats:
        return np.exp((first @ second.T - 1) / _REACH)

    weights = np.linalg.solve(kernel(marked_looks, marked_looks) + _DOUBT * np.eye(len(surprises)), surprises)
    return scores + kernel(looks, marked_looks) @ weights


class Looks:
    """What moments look like, from the features behind a score set. They are kept, since reading them is slow."""

    def __init__(self, store: Store, scores: str) -> None:
        record = store.scores(scores).record()
        identities = record.recipe.get("features", {}) if record else {}
        self._sets = [
            store.features(name) for name in sorted(identities, key=lambda x: identities[x]["encoder"] != "motion")
        ]
        same_clip = any(each["encoder"] == "motion" for each in identities.values())
        self._sets = self._sets if same_clip else self._sets[:1]
        self._file, self._known = store.work / "looks" / digest(identities), dict[str, Floats]()

    def __bool__(self) -> bool:
        return bool(self._sets)

    def at(self, moments: Sequence[tuple[VideoRow, Frames]]) -> Floats:
        """A unit vector for each video and stretch of it."""
        if not self._known and self._file.stat():
            stored = read_parquet(self._file)
            vectors = stored["look"].combine_chunks().flatten().to_numpy().reshape(len(stored), -1)
            self._known = dict(zip(stored["key"].to_pylist(), vectors, strict=True))
        keys, lacking = (
            [digest([row.video, row.fingerprint, frames]) for row, frames in moments],
            defaultdict[str, dict[str, Frames]](dict),
        )
        for key, (row, frames) in zip(keys, moments, strict=True):
            if key not in self._known:
                lacking[row.video][key] = frames
        for found in in_parallel(lambda video: self._read(video, lacking[video]), lacking, self._file):
            self._known |= found
        if lacking:
            with suppress(StorageError):  # OUT may be read-only.
                write_parquet(self._file, pa.table({"key": list(self._known), "look": list(self._known.values())}))
        return np.array([self._known[key] for key in keys])

    def _read(self, video: str, stretches: dict[str, Frames]) -> dict[str, Floats]:
        with next((each for each in self._sets[:-1] if each.has(video)), self._sets[-1]).open(video) as features:
            embeddings, edges = next(features.by_crop()), features.timeline.edges
        looks = {}
        for key, frames in stretches.items():
            first, peak, last = np.searchsorted(edges[1:-1], frames, "right")
            near = embeddings[max(first, peak - _LOOK_SNIPPETS) : min(last, peak + _LOOK_SNIPPETS) + 1]
            looks[key] = unit(unit(near).mean(axis=0))
        return looks

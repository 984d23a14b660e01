"""Exact nearest sentences with FAISS, in memory that does not grow with the bank."""

import functools
from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np

from framesift.arrays import Floats, Integers

BLOCK_ROWS = 32_768


def blocks(vectors: Floats, rows: Integers) -> Iterator[tuple[Integers, Floats]]:
    for first in range(0, len(rows), BLOCK_ROWS):
        some = rows[first : first + BLOCK_ROWS]
        yield some, np.ascontiguousarray(vectors[some], np.float32)


def best(found: list[tuple[Floats, Integers]], k: int) -> tuple[Floats, Integers]:
    """Merge (similarities, rows) results, each with a line for every query."""
    if len(found) == 1:
        return found[0]
    similarities, rows = (np.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
    order = np.argsort(-similarities, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(similarities, order, 1), np.take_along_axis(rows, order, 1)


class Index:
    """Some rows of a bank. They stay in an index if they are few or there is a GPU, and otherwise stream past."""

    def __init__(self, vectors: Floats, rows: Integers, use_gpu: bool = False) -> None:
        self._vectors, self._rows, self._resident = vectors, rows, None
        self.size = len(rows)
        if use_gpu or len(rows) <= BLOCK_ROWS // 8:
            width = vectors.shape[1]
            self._resident = faiss.GpuIndexFlatIP(_gpu(), width) if use_gpu else faiss.IndexFlatIP(width)
            for _, block in blocks(vectors, rows):
                self._resident.add(block)

    def search(self, queries: Floats, k: int) -> tuple[Floats, Integers]:
        """Similarities and bank rows, nearest first; fewer than k if the index is smaller."""
        if self._resident is not None:
            similarities, places = self._resident.search(queries, min(k, len(self._rows)))
            return similarities, self._rows[places]
        found: list[tuple[Floats, Integers]] = []
        for rows, block in blocks(self._vectors, self._rows):
            similarities, places = faiss.knn(queries, block, min(k, len(rows)), faiss.METRIC_INNER_PRODUCT)
            found = [best([*found, (similarities, rows[places])], k)]
        return found[0]


@functools.cache
def _gpu() -> Any:
    return faiss.StandardGpuResources()

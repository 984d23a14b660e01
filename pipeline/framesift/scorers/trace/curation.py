"""Making a bank smaller. What stays is always real sentences, so every reason remains readable."""

from collections.abc import Iterator

import faiss
import numpy as np
import pyarrow as pa

from framesift.arrays import Floats, Integers
from framesift.scorers.trace.bank import groups
from framesift.scorers.trace.index import blocks

_CELL_ROWS = 4096
_TRAINING_ROWS = 65_536


def without_near_duplicates(traces: pa.Table, vectors: Floats, cosine: float, use_gpu: bool = False) -> Integers:
    """The rows to keep: the first of each cluster of look-alikes with one side and setting."""
    kept = []
    for rows in groups(traces, ["side", "setting"]).values():
        for cell in _cells(vectors, rows, use_gpu):
            members = np.ascontiguousarray(vectors[cell], np.float32)
            index = faiss.IndexFlatIP(members.shape[1])
            index.add(members)
            limits, _, neighbours = index.range_search(members, cosine)
            dropped = np.zeros(len(cell), bool)
            for place in range(len(cell)):
                if not dropped[place]:
                    dropped[neighbours[limits[place] : limits[place + 1]]] = True
                    kept.append(cell[place])
    return np.sort(kept)


def medoids(traces: pa.Table, vectors: Floats, size: int, use_gpu: bool = False) -> Integers:
    """`size` rows, shared between the sides as they are now: for each k-means cluster, the one nearest its centre."""
    if size >= len(traces):
        return np.arange(len(traces))
    sides = list(groups(traces, ["side"]).values())
    first = int(np.clip(round(size * len(sides[0]) / len(traces)), 1, size - 1)) if len(sides) > 1 else size
    kept = []
    for rows, count in zip(sides, (first, size - first), strict=False):
        cluster, likeness = _cluster(vectors, rows, count, use_gpu)
        order = np.lexsort((-likeness, cluster))
        leaders = order[np.unique(cluster[order], return_index=True)[1]]
        outliers = np.argsort(likeness, kind="stable")  # they stand in for clusters that came out empty
        kept.append(rows[np.concatenate([leaders, outliers[~np.isin(outliers, leaders)]])[:count]])
    return np.sort(np.concatenate(kept))


def _cells(vectors: Floats, rows: Integers, use_gpu: bool) -> Iterator[Integers]:
    """Groups small enough to compare all pairs. A pair that straddles two of them is not merged."""
    if len(rows) <= _CELL_ROWS:
        yield rows
        return
    cluster, _ = _cluster(vectors, rows, 2 * len(rows) // _CELL_ROWS, use_gpu)
    for number in np.unique(cluster):
        cell = rows[cluster == number]
        yield from np.array_split(cell, -(-len(cell) // _CELL_ROWS))


def _cluster(vectors: Floats, rows: Integers, count: int, use_gpu: bool) -> tuple[Integers, Floats]:
    sample = np.sort(np.random.default_rng(0).permutation(rows)[: max(_TRAINING_ROWS, count)])
    gpu = use_gpu and len(rows) > _TRAINING_ROWS and faiss.get_num_gpus() > 0
    kmeans = faiss.Kmeans(vectors.shape[1], count, niter=15, spherical=True, seed=0, min_points_per_centroid=1, gpu=gpu)
    kmeans.train(np.ascontiguousarray(vectors[sample], np.float32))
    likeness, cluster = zip(*(kmeans.index.search(block, 1) for _, block in blocks(vectors, rows)), strict=True)
    return np.concatenate(cluster)[:, 0], np.concatenate(likeness)[:, 0]

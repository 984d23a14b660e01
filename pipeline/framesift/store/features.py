"""Writing and reading one video's features, in memory that does not grow with its length."""

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from framesift.arrays import Floats, Integers
from framesift.errors import UsageError
from framesift.files import Location
from framesift.files.parquet import naming_damage
from framesift.store import schemas

_ROW_GROUP_BYTES = 4 << 20
_PASS_BYTES = 256 << 20


@dataclass(frozen=True)
class Timeline:
    """Where consecutive snippets lie in a video."""

    edges: Integers  # snippet i covers the frames from edges[i] up to edges[i + 1]
    seconds: Floats | None = None  # of each of those frames, and then the end of the last

    def __len__(self) -> int:
        return len(self.edges) - 1

    def part(self, first: int, end: int) -> "Timeline":
        edges, origin = self.edges[first : end + 1], self.edges[0]
        return Timeline(
            edges, None if self.seconds is None else self.seconds[edges[0] - origin : edges[-1] - origin + 1]
        )

    def seconds_at(self, frames: Integers) -> pa.Array:
        if self.seconds is None:
            return pa.nulls(len(frames), pa.float64())
        return pa.array(self.seconds[frames - self.edges[0]])

    def edge_seconds(self, assumed_fps: float = 30) -> Floats:
        """The edges as times, for smoothing. Both benchmarks' imported sets are near the assumed rate."""
        return self.edges / assumed_fps if self.seconds is None else self.seconds[self.edges - self.edges[0]]


def feature_rows(video: str, timeline: Timeline, crops: int, vectors: Mapping[str, Floats]) -> pa.Table:
    """Rows for vectors that come snippet by snippet, and crop by crop within each."""
    starts, ends = timeline.edges[:-1], timeline.edges[1:]
    if timeline.seconds is None:
        frame_seconds = pa.nulls(len(timeline), pa.list_(pa.float64()))
    else:
        frame_seconds = pa.ListArray.from_arrays(timeline.edges - starts[0], timeline.seconds[:-1])
    snippets = np.repeat(np.arange(len(timeline)), crops)
    columns = {
        "video": pa.repeat(video, len(snippets)),
        "snippet": snippets,
        "crop": np.tile(np.arange(crops), len(timeline)),
        "start_frame": starts[snippets],
        "end_frame": ends[snippets],
        "start_seconds": timeline.seconds_at(starts[snippets]),
        "end_seconds": timeline.seconds_at(ends[snippets]),
        "frame_seconds": frame_seconds.take(snippets),
        **{name: _nested(values) for name, values in vectors.items()},
    }
    further = tuple((name, values.shape[1:]) for name, values in vectors.items() if name != "embedding")
    return pa.table(columns, schemas.features(vectors["embedding"].shape[1], further))


class FeatureWriter:
    """Takes a video's rows in order and numbers the snippets. The file appears at `commit`, or never."""

    def __init__(self, file: Location, scratch: Location, crops: int) -> None:
        self._file, self._scratch, self._crops = file, scratch, crops
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = self._rows = 0
        self._writer: pq.ParquetWriter | None = None
        self._open = ExitStack()

    def add(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        self._waiting_bytes += rows.get_total_buffer_size()
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            try:
                self._flush()
            except OSError as error:
                self._open.__exit__(type(error), error, None)  # the storage names the file in its own error
                raise

    def commit(self) -> None:
        with self._open:
            self._flush()

    def abandon(self) -> None:
        self._open.__exit__(InterruptedWriteError, InterruptedWriteError(), None)

    def _flush(self) -> None:
        if not self._waiting:
            return
        rows, self._waiting, self._waiting_bytes = pa.concat_tables(self._waiting).combine_chunks(), [], 0
        numbers = np.arange(self._rows, self._rows + len(rows), dtype=np.int32) // self._crops
        rows = rows.set_column(1, rows.schema.field("snippet"), pa.array(numbers))
        self._rows += len(rows)
        if self._writer is None:
            sink: IO[bytes] = self._open.enter_context(
                self._open.enter_context(self._file.writing(self._scratch)).open("wb")
            )
            # Embeddings do not compress, and their minima and maxima help no query.
            self._writer = self._open.enter_context(
                pq.ParquetWriter(
                    sink, rows.schema, compression="none", use_dictionary=["video"], write_statistics=False
                )
            )
        self._writer.write_table(rows)


class InterruptedWriteError(Exception):
    """Tells the storage not to publish a file."""


@contextmanager
def open_features(file: Location) -> Iterator["Features"]:
    with naming_damage(file), file.local_copy() as path, path.open("rb") as source:
        yield Features(pq.ParquetFile(source, pre_buffer=False))


class Features:
    """One video's rows in one feature set."""

    def __init__(self, file: pq.ParquetFile) -> None:
        self._file = file
        self.width: int = file.schema_arrow.field("embedding").type.list_size
        self.crops = 1 + int(file.read(["crop"], use_threads=False)["crop"].to_numpy().max())
        self.snippets: int = file.metadata.num_rows // self.crops
        self.snippet_bytes: int = file.metadata.row_group(0).total_byte_size * self.crops
        self.snippet_bytes //= file.metadata.row_group(0).num_rows
        self._first_row = 0

    @classmethod
    def in_memory(cls, rows: pa.Table) -> "Features":
        pq.write_table(rows, sink := pa.BufferOutputStream(), compression="none", use_dictionary=False)
        return cls(pq.ParquetFile(pa.BufferReader(sink.getvalue())))

    def stretches(self) -> list["Features"]:
        """Its parts between the pauses in the recording."""
        times = pa.concat_tables(self.row_groups(["start_seconds", "end_seconds"], crop=0))
        starts, ends = (column.to_numpy() for column in times.columns)
        cuts = [0, *(np.flatnonzero(ends[:-1] < starts[1:]) + 1).tolist(), self.snippets]
        return [self._part(first, end) for first, end in itertools.pairwise(cuts)]

    def _part(self, first: int, end: int) -> "Features":
        part = copy.copy(self)
        part._first_row, part.snippets = first * self.crops, end - first
        vars(part).pop("timeline", None)
        return part

    @cached_property
    def timeline(self) -> Timeline:
        rows = pa.concat_tables(self.row_groups(["start_frame", "end_frame", "end_seconds", "frame_seconds"], crop=0))
        edges = np.append(rows["start_frame"].to_numpy(), rows["end_frame"][-1].as_py())
        if rows["end_seconds"].null_count:
            return Timeline(edges)
        times = rows["frame_seconds"].combine_chunks().flatten().to_numpy()
        return Timeline(edges, np.append(times, rows["end_seconds"][-1].as_py()))

    def row_groups(self, columns: list[str] | None = None, crop: int | None = None) -> Iterator[pa.Table]:
        end = 0
        for group in range(self._file.num_row_groups):
            first, end = end, end + self._file.metadata.row_group(group).num_rows
            low, high = max(first, self._first_row), min(end, self._first_row + self.snippets * self.crops)
            if low < high:
                rows = self._file.read_row_group(group, columns, use_threads=False).slice(low - first, high - low)
                whole = crop is None or self.crops == 1
                yield rows if whole else rows.take(np.arange(((crop or 0) - low) % self.crops, len(rows), self.crops))

    def chunks(self, column: str) -> Iterator[Floats]:
        """Consecutive pieces of a column, each (snippets, crops, ...)."""
        for rows in self.row_groups([column]):
            values = _flat(rows[column])
            yield values.reshape(-1, self.crops, *values.shape[1:])

    def array(self, column: str = "embedding") -> Floats:
        """A whole column, as (snippets, crops, ...)."""
        return np.concatenate(list(self.chunks(column)))

    def by_crop(self) -> Iterator[Floats]:
        """Each crop's (snippets, width) embeddings. A long video takes several passes, to hold fewer at once."""
        step = max(1, _PASS_BYTES // (self.snippets * self.width * 4))
        for first in range(0, self.crops, step):
            held, filled = np.empty((min(step, self.crops - first), self.snippets, self.width), np.float32), 0
            for chunk in self.chunks("embedding"):
                held[:, filled : filled + len(chunk)] = chunk[:, first : first + step].swapaxes(0, 1)
                filled += len(chunk)
            yield from held


def _nested(values: Floats) -> pa.Array:
    array = pa.array(np.ascontiguousarray(values, np.float32).reshape(-1))
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def _flat(column: pa.ChunkedArray) -> Floats:
    array, shape = column.combine_chunks(), [len(column)]
    while pa.types.is_fixed_size_list(array.type):
        shape.append(array.type.list_size)
        array = array.flatten()
    values: Floats = array.to_numpy().reshape(shape)
    return values


def common_timeline(sets: Sequence[Features]) -> Timeline:
    """The snippets that several sets share. One may have dropped the video's tail."""
    shortest = min((each.timeline for each in sets), key=len)
    for each in sets:
        if each.snippets > len(shortest) + 1 or not np.array_equal(
            each.timeline.edges[: len(shortest)], shortest.edges[:-1]
        ):
            raise UsageError("its feature sets are cut into different snippets, so they cannot be joined")
    return shortest


def between_pauses(sets: Sequence[Features]) -> list[Sequence[Features]]:
    """One video's sets for each stretch of its footage. Imported features know of no pause, and so stay whole."""
    parts = [each.stretches() for each in sets]
    return list(zip(*parts, strict=True)) if len({len(each) for each in parts}) == 1 else [sets]


def joined_crops(sets: Sequence[Features]) -> Iterator[Floats]:
    """Each crop's embeddings from several sets, side by side, free to overwrite. A set with fewer crops repeats."""
    length = len(common_timeline(sets))
    readers = [itertools.chain.from_iterable(map(Features.by_crop, itertools.repeat(each))) for each in sets]
    for _ in range(max(each.crops for each in sets)):
        parts = [next(reader)[:length] for reader in readers]
        yield parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

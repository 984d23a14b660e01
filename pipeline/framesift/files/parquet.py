"""Small Parquet files, read and written whole."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from framesift.errors import FramesiftError
from framesift.files.base import Location


@contextmanager
def naming_damage(file: Location) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise FramesiftError(f"cannot read {file} ({error}); delete it and run again to have it remade") from error


def read_parquet(file: Location, columns: list[str] | None = None) -> pa.Table:
    with naming_damage(file):
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(columns, use_threads=False)


def write_parquet(file: Location, table: pa.Table, scratch: Location | None = None) -> None:
    rising = {name: "DELTA_BINARY_PACKED" for name in table.column_names if name == "frame"}
    with file.writing(scratch) as path, path.open("wb") as sink:
        pq.write_table(table, sink, compression="zstd", use_dictionary=["video", "score"], column_encoding=rising)

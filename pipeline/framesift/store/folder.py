"""A table as a folder with one Parquet file for each video."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from framesift.errors import FramesiftError
from framesift.hashing import digest
from framesift.storage import Location, in_parallel


def file_name(video: str) -> str:
    return f"{digest(video)}.parquet"


def is_table_file(name: str) -> bool:
    return len(name) == 40 and name.endswith(".parquet")


@dataclass(frozen=True)
class TableFolder:
    location: Location
    scratch: Location  # so that no reader of the folder ever meets half a file

    def file(self, video: str) -> Location:
        return self.location / file_name(video)

    def file_names(self) -> set[str]:
        return set(filter(is_table_file, self.location.children()))

    def read(self, video: str, columns: list[str] | None = None) -> pa.Table:
        return read_parquet(self.file(video), columns)

    def write(self, video: str, table: pa.Table) -> None:
        write_parquet(self.file(video), table, self.scratch)

    def keep_only(self, file_names: set[str]) -> None:
        in_parallel(lambda name: (self.location / name).remove(), self.file_names() - file_names, self.location)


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

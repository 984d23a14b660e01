"""A table as a folder with one Parquet file for each video."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

import pyarrow as pa

from framesift.files import Location, in_parallel
from framesift.files.parquet import read_parquet, write_parquet
from framesift.hashing import digest


def file_name(video: str) -> str:
    return f"{digest(video)}.parquet"


def _is_table_file(name: str) -> bool:
    return len(name) == 40 and name.endswith(".parquet")


@dataclass(frozen=True)
class Contents:
    """The videos that a set held when it was listed. Ask with `video in contents`."""

    file_names: Set[str] = frozenset()

    def __contains__(self, video: str) -> bool:
        return file_name(video) in self.file_names

    def __len__(self) -> int:
        return len(self.file_names)


@dataclass(frozen=True)
class TableFolder:
    location: Location
    scratch: Location  # Files grow here, so that no reader of the folder meets half of one.
    schema: pa.Schema | None = None  # Features have none in common, since their widths differ.

    def file(self, video: str) -> Location:
        return self.location / file_name(video)

    def file_names(self) -> set[str]:
        return set(filter(_is_table_file, self.location.children()))

    def stamps(self) -> dict[str, str]:
        """For each file's name, a text that changes whenever the file does."""
        return {file.relative: file.stamp for file in self.location.listing() if _is_table_file(file.relative)}

    def read(self, video: str, columns: list[str] | None = None) -> pa.Table:
        return self.read_file(file_name(video), columns)

    def read_file(self, name: str, columns: list[str] | None = None) -> pa.Table:
        rows = read_parquet(self.location / name, columns)
        return rows if columns else with_schema(rows, self.schema)

    def write(self, video: str, table: pa.Table) -> None:
        write_parquet(self.file(video), table, self.scratch)

    def remove(self, videos: Iterable[str]) -> None:
        in_parallel(lambda video: self.file(video).remove(), videos, self.location)

    def clear(self) -> None:
        in_parallel(lambda name: (self.location / name).remove(), self.file_names(), self.location)


def with_schema(rows: pa.Table, schema: pa.Schema | None) -> pa.Table:
    """Rows of an earlier format in today's. The columns that have been added since are null."""
    if schema is None or rows.column_names == schema.names:
        return rows
    return pa.table(
        [rows[each.name] if each.name in rows.column_names else pa.nulls(len(rows), each.type) for each in schema],
        schema=schema,
    )

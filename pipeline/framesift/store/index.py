"""Reading 100,000 tiny files takes a minute, so an index holds a copy of the rows of every file that is unchanged."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from framesift.errors import FramesiftError
from framesift.files import Location, in_parallel
from framesift.files.parquet import read_parquet, write_parquet
from framesift.hashing import digest
from framesift.store.folder import TableFolder, with_schema

_KEY = pa.field("key", pa.string())  # A file's name and stamp.


@dataclass(frozen=True)
class IndexedTable:
    folder: TableFolder
    index: Location

    def read(self, update_index: bool = False) -> pa.Table:
        """All rows, in no particular order."""
        assert self.folder.schema
        schema = self.folder.schema.append(_KEY)
        keys = pa.array([f"{name} {stamp}" for name, stamp in self.folder.stamps().items()], pa.string())
        indexed = with_schema(read_parquet(self.index), schema) if self.index.stat() else schema.empty_table()
        rows = indexed.filter(pc.is_in(indexed["key"], keys))
        unknown = keys.filter(pc.invert(pc.is_in(keys, rows["key"].combine_chunks()))).to_pylist()
        if unknown:
            rows = pa.concat_tables([rows, *in_parallel(self._keyed, unknown, self.folder.location)]).combine_chunks()
        if update_index and (unknown or len(rows) < len(indexed)):
            write_parquet(self.index, rows)
        return rows.filter(rows["video"].is_valid()).drop_columns("key")

    def version(self) -> str:
        return digest(self.folder.stamps())

    def _keyed(self, key: str) -> pa.Table:
        """A file with no rows gets one of nulls, so that the index remembers having read it."""
        assert self.folder.schema
        name = key.partition(" ")[0]
        try:
            rows = self.folder.read_file(name)
        except FramesiftError:
            if (self.folder.location / name).stat():
                raise
            rows = self.folder.schema.empty_table()  # A running job has just removed it.
        rows = rows if len(rows) else pa.Table.from_pylist([{}], self.folder.schema)
        return rows.append_column(_KEY, pa.repeat(key, len(rows)))

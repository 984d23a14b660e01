"""Bringing a store of an earlier format up to date.

Formats so far differ only in added columns, which readers fill with nulls. So an old or half-migrated store can be
read as it is, and the files are rewritten only for other people's tools, which need one schema in a folder.
"""

from collections.abc import Iterable

from framesift.console import Progress
from framesift.files import Location, in_parallel
from framesift.files.parquet import read_parquet, write_parquet
from framesift.store.folder import TableFolder, with_schema
from framesift.store.schemas import FORMAT_VERSION

_CURRENT = {"format_version": FORMAT_VERSION}


def is_current(marker: Location) -> bool:
    return bool(marker.read_json() == _CURRENT)


def migrate(marker: Location, tables: Iterable[TableFolder]) -> None:
    """Each file is replaced whole, so after a kill the next job simply goes on."""
    marker.write_json(_CURRENT | {"migrating": True})  # Earlier releases must keep out from here on.
    files = [(table, table.location / name) for table in tables for name in sorted(table.file_names())]

    def upgrade(table: TableFolder, file: Location) -> None:
        if (upgraded := with_schema(rows := read_parquet(file), table.schema)) is not rows:
            write_parquet(file, upgraded, table.scratch)
        progress.advance()

    with Progress(f"Upgrading the results to format {FORMAT_VERSION}", len(files), "files") as progress:
        in_parallel(lambda pair: upgrade(*pair), files, marker)
    marker.write_json(_CURRENT)

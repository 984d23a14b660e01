"""Text files that people bring: lists, and tables as a spreadsheet saves them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import ftfy

from framesift.console import some
from framesift.errors import UsageError
from framesift.files import Location

MAX_BYTES = 512 << 20
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 20
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]  # by the role of the column
    headings: dict[str, str]  # what the file calls each role

    def __getitem__(self, role: str) -> str:
        return self.cells.get(role, "")


def refuse_occupied(folder: Location, replace: bool) -> None:
    """Writing into a folder that holds files could overwrite them, or mix with them."""
    if folder.stat():
        raise UsageError(f"{folder} is a file; name a folder")
    if not replace and (names := sorted(name for name in folder.children() if not name.startswith("."))):
        raise UsageError(f"{folder} already holds {some(names, 3)}; choose an empty folder, or pass --replace")


def read_text(file: Location) -> str:
    entry = file.stat()
    if entry is None:
        raise UsageError(f"{file}: no such file")
    if entry.size > MAX_BYTES:
        raise UsageError(f"{file}: text files over {MAX_BYTES >> 20} MiB are refused")
    return ftfy.guess_bytes(file.read_bytes())[0].removeprefix("\ufeff")


def read_lines(file: Location) -> list[tuple[int, str]]:
    """The lines that are not empty, trimmed, with their numbers."""
    lines = enumerate(io.StringIO(read_text(file), newline=None), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip(_SEPARATORS + " \n\xa0")]


def read_table(file: Location, columns: Mapping[str, str], required: Collection[str]) -> Iterator[Row] | None:
    """The rows under the header, or None if no line near the top names the required columns.

    `columns` gives, for each role, a pattern for its heading in lower case with single spaces between words.
    """
    lines = io.StringIO(read_text(file), newline=None).readlines()
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], start=1):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            headings = [" ".join(re.findall(r"[^\W_]+", cell.lower())) for cell in _cells(line, separator)]
            found = {
                role: [index for index, heading in enumerate(headings) if re.fullmatch(pattern, heading)]
                for role, pattern in columns.items()
            }
            if all(found[role] for role in required):
                for role, indices in found.items():
                    if len(indices) > 1:
                        raise UsageError(f"{file}, line {number}: several columns could be the {role}; keep one")
                places = {role: indices[0] for role, indices in found.items() if indices}
                return _rows(file, lines, number, separator, headings, places)
    return None


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])


def _rows(
    file: Location, lines: list[str], header_line: int, separator: str, headings: list[str], places: dict[str, int]
) -> Iterator[Row]:
    names = {role: headings[place] for role, place in places.items()}
    header = [cell.strip() for cell in _cells(lines[header_line - 1], separator)]
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            cells, line = [cell.strip() for cell in raw], header_line + reader.line_num
            if any(cells[len(headings) :]):
                raise UsageError(
                    f"{file}, line {line}: more cells than headings; put quotes around '{separator}' in a value"
                )
            if any(cells) and cells != header:
                yield Row(line, {role: cells[at] for role, at in places.items() if at < len(cells)}, names)
    except csv.Error as error:
        raise UsageError(f"{file}, line {header_line + reader.line_num}: {error}; check the quotes") from None


def as_spreadsheet_text(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell

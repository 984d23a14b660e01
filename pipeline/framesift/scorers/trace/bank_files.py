"""Banks as people write them: a CSV with side and sentence, or text under `anomalous:` and `normal:`."""

import csv
import re
from collections.abc import Iterator
from importlib import resources

import pyarrow as pa

from framesift.errors import UsageError
from framesift.files import Location, locate
from framesift.scorers.trace.bank import SIDES, Side, Trace, as_table
from framesift.user_files import as_spreadsheet_text, from_spreadsheet_text, read_lines, read_table

_COLUMNS = {
    "side": r"side|label|anomalous",
    "kind": r"kind|category|class",
    "setting": r"setting|place|context|scene",
    "sentence": r"sentences?|text|trace|description|prompt",
}
_SIDE_WORDS: dict[Side, str] = {
    "anomalous": r"anomal(?:ous|y|ies)|abnormal|1|true|yes",
    "normal": r"normal|non.?anomalous|0|false|no",
}
_TEXT_LINE = re.compile(r"\W*(anomal(?:ous|y|ies)|abnormal|normal)\W*?(?:$|[:,;\t]\s*(.*))", re.IGNORECASE)


def built_in_bank() -> Location:
    """Its sentences are model-written."""
    return locate(str(resources.files("framesift.scorers.trace") / "bank.csv"))


def read_bank(file: Location) -> pa.Table:
    traces = as_table(_traces(file))
    if not len(traces):
        raise UsageError(f"{file}: no sentences in it")
    return traces


def require_both_sides(traces: pa.Table, origin: object) -> None:
    for side in set(SIDES) - set(traces["side"].unique().to_pylist()):
        raise UsageError(f"{origin} has no {side} sentence; add some, or use `framesift bank build --built-in`")


def write_bank(file: Location, traces: pa.Table) -> None:
    with file.writing() as path, path.open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(Trace._fields)
        for batch in traces.to_batches(10_000):
            writer.writerows(map(as_spreadsheet_text, row.values()) for row in batch.to_pylist())


def tidy_trace(side: Side, kind: str, setting: str, sentence: str) -> Trace:
    kind, setting, sentence = (" ".join(from_spreadsheet_text(text).split()) for text in (kind, setting, sentence))
    return Trace(side, kind.lower() or ("anomaly" if side == "anomalous" else "routine"), setting.lower(), sentence)


def _side(word: str, origin: str) -> Side:
    for side, pattern in _SIDE_WORDS.items():
        if re.fullmatch(pattern, word, re.IGNORECASE):
            return side
    raise UsageError(f"{origin}: the side must be anomalous or normal, not '{word}'")


def _traces(file: Location) -> Iterator[Trace]:
    if (rows := read_table(file, _COLUMNS, required=("side", "sentence"))) is not None:
        for row in rows:
            origin = f"{file}, line {row.line}"
            if not row["sentence"]:
                raise UsageError(f"{origin}: the sentence is empty")
            yield tidy_trace(_side(row["side"], origin), row["kind"], row["setting"], row["sentence"])
        return
    side = None
    for number, line in read_lines(file):
        origin, sentence = f"{file}, line {number}", line.removeprefix("- ")
        if match := _TEXT_LINE.fullmatch(line):
            side, sentence = _side(match[1], origin), match[2]
        elif line.startswith("#"):
            continue
        if side is None:
            raise UsageError(
                f"{origin}: which side? Put `anomalous:` or `normal:` first, or use a CSV of side,sentence"
            )
        if sentence:
            yield tidy_trace(side, "", "", sentence)

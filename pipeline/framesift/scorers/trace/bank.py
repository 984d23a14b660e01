"""A bank of traces: sentences about anomalous and normal scenes, with their embeddings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from framesift.arrays import Floats, Integers

Side = Literal["anomalous", "normal"]
SIDES: tuple[Side, Side] = ("anomalous", "normal")


class Trace(NamedTuple):
    side: Side
    kind: str
    setting: str  # empty if it holds anywhere
    sentence: str


def as_table(traces: Iterable[Trace]) -> pa.Table:
    columns: tuple[list[str], ...] = ([], [], [], [])
    for trace in traces:
        for column, value in zip(columns, trace, strict=True):
            column.append(value)
    return pa.table([pa.array(column, pa.string()) for column in columns], Trace._fields)


def settings_of(traces: pa.Table) -> list[str]:
    return sorted(filter(None, traces["setting"].unique().to_pylist()))


def groups(traces: pa.Table, keys: Sequence[str]) -> dict[tuple[str, ...], Integers]:
    """The rows that share each combination of values."""
    numbered = traces.select(keys).append_column("row", pa.array(np.arange(len(traces))))
    grouped = numbered.group_by(keys, use_threads=False).aggregate([("row", "list")])
    names = zip(*(grouped[key].to_pylist() for key in keys), strict=True)
    return {name: rows.values.to_numpy() for name, rows in zip(names, grouped["row_list"], strict=True)}


@dataclass(frozen=True)
class Bank:
    traces: pa.Table
    vectors: Floats  # unit length, one for each trace; may be mapped from disk
    setting_vectors: Floats  # one for each of `settings`

    @cached_property
    def settings(self) -> list[str]:
        return settings_of(self.traces)

    def trace(self, row: int) -> Trace:
        return Trace(**self.traces.slice(row, 1).to_pylist()[0])

"""Several score sets on the same frames, as one table."""

from collections.abc import Mapping, Sequence
from typing import Any

from framesift.evaluation import bootstrap
from framesift.evaluation.metrics import HEADLINE, Measured


def compare(measured: Mapping[str, Measured]) -> list[dict[str, Any]]:
    """A row for each set, best AUC first, with its differences from the best and their paired intervals."""
    names = sorted(measured, key=lambda name: (-(measured[name].values["auc"] or 0), name))
    best, rows = measured[names[0]], []
    for name in names:
        values = measured[name].values
        row = {"name": name, **{key: values[key] for key in ("videos", "frames", *HEADLINE)}}
        for metric in HEADLINE:
            defined = values[metric] is not None and best.values[metric] is not None
            low, high = bootstrap.interval(measured[name].resamples[metric] - best.resamples[metric]) or (None, None)
            row[f"{metric}_difference"] = values[metric] - best.values[metric] if defined else None
            row[f"{metric}_difference_low"], row[f"{metric}_difference_high"] = low, high
        rows.append(row)
    return rows


def figure(value: float | None, sign: str = "") -> str:
    return "n/a" if value is None else f"{value:{sign}.4f}"


def cells(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """The table as people read it, headings first."""

    def difference(row: Mapping[str, Any], metric: str) -> str:
        value, low, high = (figure(row[f"{metric}_difference{end}"], "+") for end in ("", "_low", "_high"))
        return "" if row is rows[0] else f"{value} [{low}, {high}]"

    body = [
        [row["name"], *(figure(row[name]) for name in HEADLINE), difference(row, "auc"), difference(row, "ap")]
        for row in rows
    ]
    return [["scores", *HEADLINE, "auc - best's [95%]", "ap - best's [95%]"], *body]


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    headings, *body = cells(rows)
    lines = [f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(headings), *body]]
    return "\n".join(
        [f"On the {rows[0]['videos']:,} videos and {rows[0]['frames']:,} frames that all sets have.", "", *lines, ""]
    )

"""`framesift import`."""

from typing import Annotated, Literal

from typer import Option

import framesift
from framesift.cli import printing
from framesift.cli.options import Arrays, FrameCounts, FramesPerRow, Json, Replace, group
from framesift.console import counted

app = group("Read published .npy sets into OUT.")


@app.command("features")
def import_features(
    source: Arrays,
    out: Annotated[str, Option()],
    name: Annotated[str, Option()],
    frames_per_row: FramesPerRow = 16,
    frame_counts: FrameCounts = None,
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Features: one array a video, or the pel4vad, rtfm or vadclip layout."""
    count = framesift.import_features(
        source, out, name, frames_per_row=frames_per_row, frame_counts=frame_counts, replace=replace
    )
    printing.show_line(
        f"Imported the features '{name}' of {counted(count, 'video')}.", as_json, name=name, videos=count
    )


@app.command("scores")
def import_scores(
    source: Arrays,
    out: Annotated[str, Option()],
    name: Annotated[str, Option()],
    frames_per_row: FramesPerRow = 16,
    frame_counts: FrameCounts = None,
    mapping: Annotated[Literal["sigmoid", "minmax", "clip"] | None, Option(help="For scores outside 0 to 1.")] = None,
    missing: Annotated[Literal["start", "end"] | None, Option(help="The end of each video that has no scores.")] = None,
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Scores: one array a video."""
    count = framesift.import_scores(
        source,
        out,
        name,
        frames_per_row=frames_per_row,
        frame_counts=frame_counts,
        mapping=mapping,
        missing=missing,
        replace=replace,
    )
    printing.show_line(f"Imported the scores '{name}' of {counted(count, 'video')}.", as_json, name=name, videos=count)

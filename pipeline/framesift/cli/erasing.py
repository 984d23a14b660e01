"""`framesift prune` and `forget`."""

from typing import Annotated

import typer
from typer import Argument, Option

import framesift
from framesift.cli import printing
from framesift.cli.options import Json
from framesift.console import counted, note

app = typer.Typer()


@app.command()
def prune(
    out: str,
    delete: Annotated[bool, Option("--delete", help="Remove their results, and the report.")] = False,
    as_json: Json = False,
) -> None:
    """List the videos whose footage has gone, or remove their results."""
    printing.show(videos := framesift.prune(out, delete=delete), as_json, printing.lines)
    outcome = "pruned" if delete else "whose footage has gone; --delete removes their results"
    note(f"{counted(len(videos), 'video')} {outcome}")


@app.command()
def forget(
    out: str,
    videos: Annotated[list[str], Argument(metavar="VIDEO...", help="Ids, or the files' paths.")],
    delete: Annotated[bool, Option("--delete", help="Erase all that, and the report.")] = False,
    as_json: Json = False,
) -> None:
    """List what OUT holds of some videos, or erase it for good. The footage itself stays."""
    printing.show(found := framesift.forget(out, videos, delete=delete), as_json, printing.holdings)
    outcome = "forgotten; later runs leave that footage out" if delete else "would be forgotten with --delete"
    note(f"{counted(len(found), 'video')} {outcome}")

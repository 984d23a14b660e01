"""`framesift watch`."""

from contextlib import suppress
from functools import partial
from typing import Annotated

import typer
from typer import Argument

import framesift
from framesift.cli import printing
from framesift.cli.options import (
    Concerns,
    Encoders,
    Exclude,
    Include,
    JobFile,
    Json,
    LeaveOut,
    Model,
    Name,
    Scorer,
    Sets,
    ToOut,
    given_settings,
)

app = typer.Typer()


@app.command()
def watch(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE...", help="Folders, s3:// prefixes, or streams as NAME=rtsp://...")
    ] = None,
    out: ToOut = None,
    encoders: Encoders = None,
    scorer: Scorer = None,
    concerns: Concerns = None,
    leave_out: LeaveOut = None,
    model: Model = None,
    name: Name = None,
    include: Include = None,
    exclude: Exclude = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Follow growing archives and live streams, and print each incident. Ctrl-C ends it."""
    settings = given_settings(
        sets,
        {"include": include, "exclude": exclude, "concerns": concerns, "leave_out": leave_out},
        encoders=encoders,
        scorer=scorer,
        model=model,
        name=name,
    )
    with suppress(KeyboardInterrupt):
        framesift.watch(sources or (), out, on_incident=partial(printing.watched, as_json=as_json), job=job, **settings)

"""`framesift events`, `mark`, `clip` and `review`."""

from contextlib import suppress
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import framesift
from framesift.cli import printing
from framesift.cli.as_json import dumps
from framesift.cli.options import Camera, Json, ScoreName, Sets, Since, Until, given_settings
from framesift.console import note

Id = Annotated[str, Argument(metavar="ID", help="As `framesift events` lists it.")]

app = typer.Typer()


@app.command()
def events(
    out: str,
    camera: Camera = None,
    kind: Annotated[list[str] | None, Option(help="Only this kind, or group of kinds. Repeatable.")] = None,
    since: Since = None,
    until: Until = None,
    new: Annotated[bool, Option("--new", help="Only the unmarked ones.")] = False,
    name: ScoreName = None,
    as_json: Json = False,
    sets: Sets = None,
) -> None:
    """List incidents, the most promising first."""
    settings = given_settings(sets, name=name)
    found = framesift.events(out, camera=camera, kind=kind, since=since, until=until, new=new, **settings)
    print(dumps(found, None)) if as_json else printing.incidents(found)


@app.command()
def mark(
    out: str,
    id: Id,
    verdict: Literal["confirmed", "dismissed", "unmarked"],
    note: Annotated[str | None, Option(help="A few words to keep with it.")] = None,
    name: ScoreName = None,
    as_json: Json = False,
) -> None:
    """Confirm or dismiss an incident."""
    marked = framesift.mark(out, id, verdict, note=note, name=name)
    printing.show(marked, as_json, lambda each: printing.incident_table([each]))


@app.command()
def clip(
    out: str,
    id: Id,
    to: Annotated[str, Option(metavar="FILE.mp4", help="Where to write it.")],
    replace: Annotated[bool, Option("--replace", help="Overwrite that file.")] = False,
    name: ScoreName = None,
    as_json: Json = False,
) -> None:
    """Write an incident as an MP4 that plays anywhere."""
    printing.show_line(file := framesift.clip(out, id, to, replace=replace, name=name), as_json, clip=file)


@app.command()
def review(
    out: str,
    port: Annotated[int, Option(help="By default, any free one.")] = 0,
    name: ScoreName = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Work through incidents in a browser."""
    with framesift.review(out, port, **given_settings(sets, name=name)) as server, suppress(KeyboardInterrupt):
        print(dumps({"url": server.url}, None) if as_json else server.url, flush=True)
        note("Open that address in a browser. Ctrl-C ends the server; marks are saved as they are made.")
        server.wait()

"""The command line: parse, call, print."""

import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import framesift
from framesift.cli import banks, erasing, importing, printing, reviewing, training, watching
from framesift.cli.options import (
    Address,
    Annotations,
    Camera,
    Concerns,
    DryRun,
    Encoders,
    Exclude,
    Features,
    Include,
    JobFile,
    Json,
    LeaveOut,
    Limit,
    Model,
    Name,
    Out,
    Replace,
    Scorer,
    Sets,
    Since,
    Sources,
    Split,
    To,
    ToOut,
    Until,
    given_settings,
    group,
)
from framesift.console import counted, note, some
from framesift.errors import FramesiftError, UsageError

if TYPE_CHECKING:
    from framesift.store.troubles import Trouble

EXIT_INCOMPLETE = 3
_OBJECTS_PER_COLLECTION = 100_000  # At the default, importing torch and ending spend over a second collecting.


app = group("Video archives in; features, explained per-frame anomaly scores and benchmark metrics out.")
app.add_typer(watching.app)
app.add_typer(reviewing.app)
app.add_typer(erasing.app)
app.add_typer(training.app, name="train")
app.add_typer(importing.app, name="import")
app.add_typer(banks.app, name="bank")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        printing.say(f"framesift {version('framesift')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _finish(troubles: Sequence["Trouble"]) -> None:
    raise typer.Exit(EXIT_INCOMPLETE if any(trouble.new for trouble in troubles) else 0)


@app.command()
def run(
    sources: Sources = None,
    out: ToOut = None,
    encoders: Encoders = None,
    scorer: Scorer = None,
    concerns: Concerns = None,
    leave_out: LeaveOut = None,
    model: Model = None,
    annotations: Annotations = None,
    split: Split = None,
    name: Name = None,
    replace: Replace = False,
    include: Include = None,
    exclude: Exclude = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Extract, score, evaluate (given annotations) and report."""
    settings = given_settings(
        sets,
        encoders=encoders,
        scorer=scorer,
        concerns=concerns,
        leave_out=leave_out,
        model=model,
        annotations=annotations,
        split=split,
        name=name,
        replace=replace,
        address=address,
    )
    settings |= given_settings(None, include=include, exclude=exclude, since=since, until=until, limit=limit)
    if dry_run:
        printing.show(framesift.dry_run(sources or (), out, job=job, **settings), as_json, printing.dry_run)
        return
    printing.show(result := framesift.run(sources or (), out, job=job, **settings), as_json, printing.run)
    _finish(result.troubles)


@app.command()
def extract(
    sources: Sources = None,
    out: ToOut = None,
    encoders: Encoders = None,
    name: Name = None,
    replace: Replace = False,
    include: Include = None,
    exclude: Exclude = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Decode videos once, and write each encoder's features."""
    part = {"include": include, "exclude": exclude, "since": since, "until": until, "limit": limit}
    settings = given_settings(sets, part, encoders=encoders, name=name, replace=replace, address=address)
    if dry_run:
        planned = framesift.dry_run(sources or (), out, only_extract=True, job=job, **settings)
        printing.show(planned, as_json, printing.dry_run)
        return
    result = framesift.extract(sources or (), out, job=job, **settings)
    printing.show(result, as_json, lambda each: printing.extraction(each, each.troubles))
    _finish(result.troubles)


@app.command()
def score(
    out: Out = None,
    scorer: Scorer = None,
    concerns: Concerns = None,
    leave_out: LeaveOut = None,
    features: Features = None,
    model: Model = None,
    name: Name = None,
    replace: Replace = False,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Write scores and events from stored features."""
    result = framesift.score(
        out,
        job=job,
        **given_settings(
            sets,
            scorer=scorer,
            concerns=concerns,
            leave_out=leave_out,
            features=features,
            model=model,
            name=name,
            replace=replace,
            address=address,
        ),
    )
    printing.show(result, as_json, lambda each: printing.scoring(each, each.troubles))
    _finish(result.troubles)


@app.command()
def evaluate(
    out: Out = None,
    annotations: Annotations = None,
    split: Split = None,
    name: Annotated[str | None, Option(help="One score set. By default all, compared.")] = None,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Measure scores against annotations, or else against the marks."""
    result = framesift.evaluate(
        out, job=job, **given_settings(sets, annotations=annotations, split=split, name=name, address=address)
    )
    printing.show(result, as_json, printing.evaluation)
    raise typer.Exit(0 if result.complete else EXIT_INCOMPLETE)


@app.command()
def report(
    out: Out = None,
    name: Name = None,
    camera: Camera = None,
    since: Since = None,
    until: Until = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Write OUT/report/index.html."""
    page = framesift.report(out, camera=camera, since=since, until=until, job=job, **given_settings(sets, name=name))
    printing.show_line(page, as_json, report=page)


@app.command()
def search(
    out: str,
    text: Annotated[str, Argument(help="What to look for.")] = "",
    image: Annotated[str | None, Option(help="An example picture, in place of the text.")] = None,
    limit: Annotated[int, Option(help="How many moments.")] = 20,
    page: Annotated[str | None, Option(help="An HTML file to write, with their pictures.")] = None,
    features: Features = None,
    camera: Camera = None,
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
    sets: Sets = None,
) -> None:
    """Find moments by a sentence or a picture, without decoding."""
    hits = framesift.search(
        out,
        text,
        image=image,
        limit=limit,
        page=page,
        camera=camera,
        since=since,
        until=until,
        **given_settings(sets, features=features),
    )
    printing.show(hits, as_json, printing.hits)


@app.command()
def status(out: str, as_json: Json = False) -> None:
    """Show what is done, pending and failed, also while a job runs."""
    printing.show(framesift.status(out), as_json, printing.status)


@app.command()
def calibrate(
    sources: Sources = None,
    out: ToOut = None,
    events_per_hour: Annotated[float, Option(help="False alarms that you can bear.")] = 1,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Learn each camera's ordinary footage. Later runs use that by themselves."""
    result = framesift.calibrate(sources or (), out, events_per_hour, job=job, **given_settings(sets, address=address))
    printing.show(result, as_json, printing.calibration)


@app.command()
def export(
    layout: Annotated[Literal["pel4vad", "rtfm", "vadclip"], Option(help="The code base that will read them.")],
    to: To,
    out: Out = None,
    features: Features = None,
    split: Split = None,
    annotations: Annotations = None,
    replace: Annotated[bool, Option("--replace", help="Write into a folder that holds files.")] = False,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Write features as .npy files and lists for other code bases."""
    settings = given_settings(sets, features=features, split=split, annotations=annotations, replace=replace)
    result = framesift.export(out, layout, to, job=job, **settings)
    for warning in result.warnings:
        note(f"Note: {warning}")
    printing.show_line(
        f"Exported {counted(result.videos, 'video')}, listed in {some(result.lists)}", as_json, **vars(result)
    )


@app.command()
def sample(folder: str, as_json: Json = False) -> None:
    """Draw two short videos to try things on."""
    printing.show(framesift.sample(folder), as_json, printing.lines)


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop cleans up as Ctrl-C does
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot spell is no failure
    try:
        app(prog_name="framesift")
    except FramesiftError as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)

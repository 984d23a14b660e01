"""The command line: parse, call, print."""

import json
import signal
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import framesift
from framesift import printing
from framesift.console import counted, note, some
from framesift.errors import FramesiftError, UsageError

if TYPE_CHECKING:
    from framesift.stages.training import Training
    from framesift.stages.troubles import Trouble

EXIT_INCOMPLETE = 3


def _group(purpose: str) -> typer.Typer:
    return typer.Typer(
        help=purpose, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


app = _group("Video archives in; features, explained per-frame anomaly scores and benchmark metrics out.")
app.add_typer(train := _group("Train a model on stored features."), name="train")
app.add_typer(imports := _group("Read published .npy sets into OUT."), name="import")
app.add_typer(bank := _group("Make a bank of sentences for TRACE."), name="bank")

Sources = Annotated[
    list[str] | None, Argument(metavar="SOURCE...", help="Videos, folders, zips, tars or list files, on disk or S3.")
]
Out = Annotated[str | None, Argument(metavar="OUT", help="The folder or s3:// prefix that holds the results.")]
ToOut = Annotated[str | None, Option("--out", help="The folder or s3:// prefix for the results.")]
Encoders = Annotated[
    list[str] | None,
    Option(
        "--encoder",
        help="clip (default), i3d, or timesformer (its weights are CC-BY-NC: non-commercial use only). Repeatable.",
    ),
]
Scorer = Annotated[str | None, Option(help="trace (default) or trm.")]
Features = Annotated[list[str] | None, Option("--features", help="A stored feature set. Repeat it to join several.")]
Model = Annotated[str | None, Option(help="A model's folder.")]
Name = Annotated[str | None, Option(help="The set's name. By default, the encoder's or scorer's.")]
Replace = Annotated[bool, Option("--replace", help="Discard what another recipe made under this name.")]
Annotations = Annotated[str | None, Option(help="Where the anomalies are: a text file, a CSV, or .npy masks.")]
Split = Annotated[str | None, Option(help="The test videos: a list, or their folder or archive.")]
TrainSplit = Annotated[
    str | None, Option("--split", help="The training videos: a list, a CSV of video and label, or their folder.")
]
Address = Annotated[str | None, Option(help="A Ray cluster to join. By default RAY_ADDRESS, or an embedded Ray.")]
JobFile = Annotated[str | None, Option("--job", help="A YAML file of settings. Any flag overrides it.")]
Sets = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting, such as i3d.crops=10. Repeatable.")
]
Seed = Annotated[int | None, Option(help="The same seed gives the same model.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
To = Annotated[str, Option(help="Where to write it.")]
Arrays = Annotated[str, Argument(metavar="SOURCE", help="A folder or archive of .npy files.")]
FramesPerRow = Annotated[int, Option(help="Frames that each row covers.")]
FrameCounts = Annotated[str | None, Option(help="Lines that start `name count`. Those videos' rows are equal shares.")]


def _settings(sets: list[str] | None, dotted: dict[str, Any] | None = None, **flags: Any) -> dict[str, Any]:
    """Only what was given, so that a job file's values and a stored recipe stand."""
    from framesift.job import parse_assignments

    given = {key: value for key, value in (flags | (dotted or {})).items() if value is not None and value is not False}
    assigned = parse_assignments(sets or [])
    if reserved := assigned.keys() & {"job", "out", "sources"}:
        raise UsageError(f"'{min(reserved)}' has an argument of its own, and cannot be given with --set")
    return assigned | given


def _finish(troubles: Sequence["Trouble"]) -> None:
    raise typer.Exit(EXIT_INCOMPLETE if any(trouble.new for trouble in troubles) else 0)


@app.command()
def run(
    sources: Sources = None,
    out: ToOut = None,
    encoders: Encoders = None,
    scorer: Scorer = None,
    model: Model = None,
    annotations: Annotations = None,
    split: Split = None,
    name: Name = None,
    replace: Replace = False,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
) -> None:
    """Extract, score, evaluate (given annotations) and report."""
    settings = _settings(
        sets,
        encoders=encoders,
        scorer=scorer,
        model=model,
        annotations=annotations,
        split=split,
        name=name,
        replace=replace,
        address=address,
    )
    printing.run(result := framesift.run(sources or (), out, job=job, **settings))
    _finish(result.troubles)


@app.command()
def extract(
    sources: Sources = None,
    out: ToOut = None,
    encoders: Encoders = None,
    name: Name = None,
    replace: Replace = False,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
) -> None:
    """Decode videos once, and write each encoder's features."""
    result = framesift.extract(
        sources or (), out, job=job, **_settings(sets, encoders=encoders, name=name, replace=replace, address=address)
    )
    printing.extraction(result)
    printing.troubles(result.troubles)
    _finish(result.troubles)


@app.command()
def score(
    out: Out = None,
    scorer: Scorer = None,
    features: Features = None,
    model: Model = None,
    name: Name = None,
    replace: Replace = False,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
) -> None:
    """Write scores and events from stored features."""
    result = framesift.score(
        out,
        job=job,
        **_settings(sets, scorer=scorer, features=features, model=model, name=name, replace=replace, address=address),
    )
    printing.scoring(result)
    printing.troubles(result.troubles)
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
) -> None:
    """Measure scores against annotations."""
    result = framesift.evaluate(
        out, job=job, **_settings(sets, annotations=annotations, split=split, name=name, address=address)
    )
    printing.evaluation(result)
    raise typer.Exit(0 if result.complete else EXIT_INCOMPLETE)


@app.command()
def report(out: Out = None, name: Name = None, job: JobFile = None, sets: Sets = None) -> None:
    """Write OUT/report/index.html."""
    printing.say(framesift.report(out, job=job, **_settings(sets, name=name)))


@app.command()
def search(
    out: str,
    text: Annotated[str, Argument(help="What to look for.")] = "",
    image: Annotated[str | None, Option(help="An example picture, in place of the text.")] = None,
    limit: Annotated[int, Option(help="How many moments.")] = 20,
    page: Annotated[str | None, Option(help="An HTML file to write, with their pictures.")] = None,
    features: Features = None,
    as_json: Json = False,
    sets: Sets = None,
) -> None:
    """Find moments by a sentence or a picture, without decoding."""
    hits = framesift.search(out, text, image=image, limit=limit, page=page, **_settings(sets, features=features))
    print(json.dumps([asdict(hit) for hit in hits], indent=1)) if as_json else printing.hits(hits)


@app.command()
def status(out: str, as_json: Json = False) -> None:
    """Show what is done, pending and failed, also while a job runs."""
    result = framesift.status(out)
    print(json.dumps(asdict(result), indent=1)) if as_json else printing.status(result)


@app.command()
def calibrate(
    sources: Sources = None,
    out: ToOut = None,
    events_per_hour: Annotated[float, Option(help="False alarms that you can bear.")] = 1,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
) -> None:
    """Find the threshold for your cameras from normal footage."""
    result = framesift.calibrate(sources or (), out, events_per_hour, job=job, **_settings(sets, address=address))
    printing.say(f"{counted(result.events, 'event')} in {result.hours:.2f} h of normal footage with:")
    printing.say(f"--set trace.bias={result.bias:.5f}")


@app.command()
def export(
    layout: Annotated[Literal["pel4vad", "rtfm", "vadclip"], Option(help="The code base that will read them.")],
    to: To,
    out: Out = None,
    features: Features = None,
    split: Split = None,
    annotations: Annotations = None,
    job: JobFile = None,
    sets: Sets = None,
) -> None:
    """Write features as .npy files and lists for other code bases."""
    result = framesift.export(
        out, layout, to, job=job, **_settings(sets, features=features, split=split, annotations=annotations)
    )
    for warning in result.warnings:
        note(f"Note: {warning}")
    printing.say(f"Exported {counted(result.videos, 'video')}, listed in {some(result.lists)}")


@app.command()
def prune(
    out: str, delete: Annotated[bool, Option("--delete", help="Remove their results, and the report.")] = False
) -> None:
    """List the videos whose footage has gone, or remove their results."""
    for video in (videos := framesift.prune(out, delete=delete)):
        printing.say(video)
    note(
        f"{counted(len(videos), 'video')} {'pruned' if delete else 'whose footage has gone; --delete removes their results'}"
    )


@app.command()
def sample(folder: str) -> None:
    """Draw two short videos to try things on."""
    for path in framesift.sample(folder):
        printing.say(str(path))


def _trained(result: "Training") -> None:
    printing.say(f"{result.model} is trained on {counted(result.videos, 'video')}.")


@train.command()
def trm(
    out: Out = None,
    features: Features = None,
    split: TrainSplit = None,
    model: Model = None,
    preset: Annotated[str | None, Option(help="default, or the paper's ucf-crime or xd-violence.")] = None,
    seed: Seed = None,
    replace: Replace = False,
    job: JobFile = None,
    sets: Sets = None,
) -> None:
    """TRM/ESM, from video-level labels."""
    settings = _settings(
        sets,
        {"trm.preset": preset, "trm.seed": seed},
        features=features,
        train_split=split,
        model=model,
        replace=replace,
    )
    _trained(framesift.train_trm(out, job=job, **settings))


@train.command()
def fusion(
    out: Out = None,
    features: Features = None,
    split: TrainSplit = None,
    model: Model = None,
    seed: Seed = None,
    replace: Replace = False,
    job: JobFile = None,
    sets: Sets = None,
) -> None:
    """TRACE's fusion of CLIP and TimeSformer features, with no labels."""
    settings = _settings(
        sets, {"fusion.seed": seed}, features=features, train_split=split, model=model, replace=replace
    )
    _trained(framesift.train_fusion(out, job=job, **settings))


@imports.command("features")
def import_features(
    source: Arrays,
    out: Annotated[str, Option()],
    name: Annotated[str, Option()],
    frames_per_row: FramesPerRow = 16,
    frame_counts: FrameCounts = None,
    replace: Replace = False,
) -> None:
    """Features: one array a video, or the pel4vad, rtfm or vadclip layout."""
    count = framesift.import_features(
        source, out, name, frames_per_row=frames_per_row, frame_counts=frame_counts, replace=replace
    )
    printing.say(f"Imported the features '{name}' of {counted(count, 'video')}.")


@imports.command("scores")
def import_scores(
    source: Arrays,
    out: Annotated[str, Option()],
    name: Annotated[str, Option()],
    frames_per_row: FramesPerRow = 16,
    frame_counts: FrameCounts = None,
    mapping: Annotated[str | None, Option(help="For scores outside 0 to 1: sigmoid, minmax or clip.")] = None,
    replace: Replace = False,
) -> None:
    """Scores: one array a video."""
    count = framesift.import_scores(
        source, out, name, frames_per_row=frames_per_row, frame_counts=frame_counts, mapping=mapping, replace=replace
    )
    printing.say(f"Imported the scores '{name}' of {counted(count, 'video')}.")


@bank.command()
def build(
    to: To,
    files: Annotated[list[str] | None, Argument(metavar="FILE...", help="CSV or text files of sentences.")] = None,
    built_in: Annotated[bool, Option("--built-in", help="Add the built-in bank.")] = False,
    size: Annotated[int | None, Option(help="Reduce the bank to this many sentences.")] = None,
    merge_cosine: Annotated[float, Option(help="Sentences more alike than this merge.")] = 0.98,
    replace: Replace = False,
    sets: Sets = None,
) -> None:
    """Join sentence files, merge near-duplicates and reduce."""
    count = framesift.build_bank(
        files or [],
        to,
        built_in=built_in,
        merge_cosine=merge_cosine,
        **_settings(sets, {"trace.bank_size": size}, replace=replace),
    )
    printing.say(f"{counted(count, 'sentence')}; score with --set trace.bank={to}")


@bank.command()
def generate(
    to: To,
    endpoint: Annotated[str, Option(help="An OpenAI-compatible URL. FRAMESIFT_LLM_API_KEY holds its key.")],
    model: Annotated[str, Option(help="The language model's name there.")],
    places: Annotated[int, Option(help="How many settings.")] = 70,
    per_side: Annotated[int, Option(help="Sentences for each setting and side.")] = 6,
    replace: Replace = False,
) -> None:
    """Have a language model write settings, and then sentences for each."""
    count = framesift.generate_bank(to, endpoint, model, places=places, per_side=per_side, replace=replace)
    printing.say(f"{counted(count, 'model-written sentence')} in {to}")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop cleans up as Ctrl-C does
    try:
        app(prog_name="framesift")
    except FramesiftError as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)

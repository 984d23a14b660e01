"""The arguments and options that commands share, and the settings that they stand for."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from framesift.errors import UsageError

Sources = Annotated[
    list[str] | None, Argument(metavar="SOURCE...", help="Videos, folders, archives or list files, on disk or S3.")
]
Out = Annotated[str | None, Argument(metavar="OUT", help="The folder or s3:// prefix that holds the results.")]
ToOut = Annotated[str | None, Option("--out", help="The folder or s3:// prefix for the results.")]
Encoders = Annotated[
    list[str] | None,
    Option(
        "--encoder",
        help="clip, motion, i3d, timesformer (CC-BY-NC weights: non-commercial use only), or a plug-in. Repeatable.",
    ),
]
Scorer = Annotated[str | None, Option(help="trace (default), trm, linear, or a plug-in.")]
Features = Annotated[list[str] | None, Option("--features", help="A stored feature set. Repeat it to join several.")]
Model = Annotated[str | None, Option(help="A model's folder.")]
Name = Annotated[str | None, Option(help="The set's name. By default, the encoder's or scorer's.")]
Replace = Annotated[bool, Option("--replace", help="Discard what another recipe made under this name.")]
Annotations = Annotated[
    str | None, Option(help="Where the anomalies are: a text file, a CSV, .m or .mat files, or .npy masks.")
]
Split = Annotated[str | None, Option(help="The test videos: a list, or their folder or archive.")]
TrainSplit = Annotated[
    str | None, Option("--split", help="The training videos: a list, a CSV of video and label, or their folder.")
]
Concerns = Annotated[
    list[str] | None,
    Option(
        "--concern", metavar="SENTENCE", help='Something further to look for, as in "a pallet tipped over". Repeatable.'
    ),
]
LeaveOut = Annotated[
    list[str] | None, Option("--leave-out", metavar="KIND", help="A kind of incident that does not matter. Repeatable.")
]
Address = Annotated[str | None, Option(help="A Ray cluster to join. By default RAY_ADDRESS, or an embedded Ray.")]
JobFile = Annotated[str | None, Option("--job", help="A YAML file of settings. Any flag overrides it.")]
Sets = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting, such as i3d.crops=10. Repeatable.")
]
Camera = Annotated[list[str] | None, Option("--camera", help="Only this camera. Repeatable.")]
Since = Annotated[str | None, Option(metavar="TIME", help="From this time on, such as '2026-03-01 22:00'.")]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this time. A date alone includes that day.")]
Include = Annotated[list[str] | None, Option(metavar="GLOB", help="Only the videos that match. Repeatable.")]
Exclude = Annotated[list[str] | None, Option(metavar="GLOB", help="Leave out the videos that match. Repeatable.")]
Limit = Annotated[int | None, Option(metavar="N", help="Only the first N videos, by name.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be done, and change nothing.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same model.")]
ScoreName = Annotated[str | None, Option("--name", help="The score set, if OUT has several.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
To = Annotated[str, Option(help="Where to write it.")]
Arrays = Annotated[str, Argument(metavar="SOURCE", help="A folder or archive of .npy files.")]
FramesPerRow = Annotated[int, Option(help="Frames that each row covers.")]
FrameCounts = Annotated[str | None, Option(help="Lines that start `name count`. Those videos' rows are equal shares.")]


def group(purpose: str) -> typer.Typer:
    return typer.Typer(
        help=purpose, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


def given_settings(sets: list[str] | None, dotted: dict[str, Any] | None = None, **flags: Any) -> dict[str, Any]:
    """Only what was given, so that a job file's values and a stored recipe stand."""
    from framesift.job import parse_assignments

    given = {key: value for key, value in (flags | (dotted or {})).items() if value is not None and value is not False}
    assigned = parse_assignments(sets or [])
    if reserved := assigned.keys() & {"job", "out", "sources", "since", "until", "limit"}:
        raise UsageError(f"'{min(reserved)}' has an argument of its own, and cannot be given with --set")
    return assigned | given

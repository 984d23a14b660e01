"""`framesift train`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import framesift
from framesift.cli import printing
from framesift.cli.options import (
    Address,
    Features,
    JobFile,
    Json,
    Model,
    Out,
    Replace,
    Seed,
    Sets,
    TrainSplit,
    given_settings,
    group,
)
from framesift.console import counted

if TYPE_CHECKING:
    from framesift.stages.train import Training

app = group("Train a model on stored features.")


def _trained(result: "Training") -> None:
    for model in result.models:
        printing.say(f"{model} is trained on {counted(result.videos, 'video')}.")


@app.command()
def trm(
    out: Out = None,
    features: Features = None,
    split: TrainSplit = None,
    model: Model = None,
    preset: Annotated[str | None, Option(help="default, or the paper's ucf-crime or xd-violence.")] = None,
    seed: Seed = None,
    replace: Replace = False,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """TRM/ESM, from video-level labels."""
    settings = given_settings(
        sets,
        {"trm.preset": preset, "trm.seed": seed},
        features=features,
        train_split=split,
        model=model,
        replace=replace,
        address=address,
    )
    printing.show(framesift.train_trm(out, job=job, **settings), as_json, _trained)


@app.command()
def linear(
    out: Out = None,
    features: Features = None,
    split: TrainSplit = None,
    model: Model = None,
    replace: Replace = False,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """The baseline: logistic regression on each video's mean."""
    settings = given_settings(sets, features=features, train_split=split, model=model, replace=replace)
    printing.show(framesift.train_linear(out, job=job, **settings), as_json, _trained)


@app.command()
def fusion(
    out: Out = None,
    features: Features = None,
    split: TrainSplit = None,
    model: Model = None,
    seed: Seed = None,
    replace: Replace = False,
    address: Address = None,
    job: JobFile = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """TRACE's fusion of CLIP and TimeSformer features, with no labels."""
    settings = given_settings(
        sets, {"fusion.seed": seed}, features=features, train_split=split, model=model, replace=replace, address=address
    )
    printing.show(framesift.train_fusion(out, job=job, **settings), as_json, _trained)

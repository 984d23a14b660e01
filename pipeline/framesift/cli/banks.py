"""`framesift bank`."""

from typing import Annotated

from typer import Argument, Option

import framesift
from framesift.cli import printing
from framesift.cli.options import Json, Replace, Sets, To, given_settings, group
from framesift.console import counted

app = group("Make a bank of sentences for TRACE.")


@app.command()
def build(
    to: To,
    files: Annotated[list[str] | None, Argument(metavar="FILE...", help="CSV or text files of sentences.")] = None,
    built_in: Annotated[bool, Option("--built-in", help="Add the built-in bank.")] = False,
    size: Annotated[int | None, Option(help="Reduce the bank to this many sentences.")] = None,
    merge_cosine: Annotated[float, Option(help="Sentences more alike than this merge.")] = 0.98,
    replace: Replace = False,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Join sentence files, merge near-duplicates and reduce."""
    count = framesift.build_bank(
        files or [],
        to,
        built_in=built_in,
        merge_cosine=merge_cosine,
        **given_settings(sets, {"trace.bank_size": size}, replace=replace),
    )
    printing.show_line(
        f"{counted(count, 'sentence')}; score with --set trace.bank={to}", as_json, sentences=count, bank=to
    )


@app.command()
def generate(
    to: To,
    endpoint: Annotated[str, Option(help="An OpenAI-compatible URL. FRAMESIFT_LLM_API_KEY holds its key.")],
    model: Annotated[str, Option(help="The language model's name there.")],
    places: Annotated[int, Option(help="How many settings.")] = 70,
    per_side: Annotated[int, Option(help="Sentences for each setting and side.")] = 6,
    replace: Replace = False,
    as_json: Json = False,
) -> None:
    """Have a language model write settings, and then sentences for each."""
    count = framesift.generate_bank(to, endpoint, model, places=places, per_side=per_side, replace=replace)
    printing.show_line(f"{counted(count, 'model-written sentence')} in {to}", as_json, sentences=count, bank=to)

"""`framesift bank`: building a bank from files, and having a language model write one."""

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from framesift.console import Progress
from framesift.errors import UsageError
from framesift.files import Location, cache_folder, locate
from framesift.hashing import digest
from framesift.scorers.trace.bank import Trace, as_table
from framesift.scorers.trace.bank_files import built_in_bank, read_bank, require_both_sides, write_bank
from framesift.scorers.trace.embedding import Embedder, load_bank
from framesift.scorers.trace.generation import Writer


def build_bank(embedder: Embedder, files: Sequence[str], to: Location, built_in: bool, merge_cosine: float) -> int:
    """Join sentence files into one bank, without near-duplicates and at most `trace.bank_size` long."""
    from framesift.scorers.trace.curation import medoids, without_near_duplicates

    # Of near-duplicates the first stays, so the user's sentences come before the built-in ones.
    parts = [read_bank(locate(file)) for file in files] + [read_bank(built_in_bank())] * built_in
    if not parts:
        raise UsageError("name at least one file of sentences, or pass --built-in")
    if not 0 < merge_cosine <= 1:
        raise UsageError("the cosine at which sentences merge must be above 0 and at most 1")
    require_both_sides(traces := pa.concat_tables(parts), "the bank")
    bank = load_bank(embedder.embed(traces))
    bank = load_bank(
        embedder.subset(bank, without_near_duplicates(bank.traces, bank.vectors, merge_cosine, embedder.gpus != 0))
    )
    if size := embedder.settings.bank_size:
        bank = load_bank(embedder.subset(bank, medoids(bank.traces, bank.vectors, size, embedder.gpus != 0)))
    write_bank(to, bank.traces)
    return len(bank.traces)


def generate_bank(to: Location, endpoint: str, language_model: str, settings: int, per_side: int) -> int:
    """Answers are kept as they come, so that a rerun after a failure asks only for the rest."""
    if min(settings, per_side) < 1:
        raise UsageError("the numbers of settings and sentences must be 1 or more")
    writer = Writer(endpoint, language_model, os.environ.get("FRAMESIFT_LLM_API_KEY"))
    memo = locate(cache_folder("generating")) / digest([to.uri, endpoint, language_model, settings, per_side])
    answers: dict[str, Any] = memo.read_json() or dict.fromkeys(writer.settings(settings))
    with Progress("Writing sentences", len(answers), "settings") as progress:
        for setting in answers:
            answers[setting] = answers[setting] or writer.traces(setting, per_side)
            memo.write_json(answers)
            progress.advance()
    traces = as_table(Trace(*trace) for written in answers.values() for trace in written)
    write_bank(to, traces)
    memo.remove()
    return len(traces)


def new_file(to: str, replace: bool) -> Location:
    if locate(to).stat() and not replace:
        raise UsageError(f"{to} exists; choose another file, or pass --replace")
    return locate(to)

"""Embedding banks, with a cache for each model; and building and generating them."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from filelock import FileLock

from framesift.arrays import Floats, Integers, unit
from framesift.console import Progress
from framesift.encoders.clip import ClipSpec
from framesift.encoders.recipe import FeatureRecipe
from framesift.encoders.spec import SnippetSpec
from framesift.errors import UsageError
from framesift.hashing import digest
from framesift.job import Job
from framesift.storage import Location, cache_folder, locate
from framesift.store.folder import read_parquet, write_parquet
from framesift.store.sets import Record
from framesift.trace.bank import Bank, Trace, as_table, settings_of
from framesift.trace.bank_files import built_in_bank, read_bank, require_both_sides, write_bank
from framesift.trace.generation import Writer
from framesift.trace.settings import TraceSettings

if TYPE_CHECKING:
    from framesift.encoders.clip.network import TextTower

FILES = ("traces.parquet", "settings.npy", "vectors.npy")  # the last one is written last
# "Empty", or a fight in a shop would be taken for a boxing ring.
_SETTING_TEMPLATE = "CCTV footage of an empty {}"
_BLOCK = 1024


def text_model(job: Job, features: Record | None = None, earlier: dict[str, str] | None = None) -> FeatureRecipe:
    """The CLIP that made some features. For imported ones, or none, it is the job's."""
    if features and not features.imported:
        return FeatureRecipe.stored(features.recipe, features.paths, job)
    return FeatureRecipe.settle("clip", job.clip, SnippetSpec(), earlier or {})


@dataclass
class Embedder:
    clip: FeatureRecipe
    settings: TraceSettings

    @cached_property
    def tower(self) -> "TextTower":
        import torch

        from framesift.encoders.clip.network import TextTower

        assert isinstance(self.clip.spec, ClipSpec)
        return TextTower(
            self.clip.spec, self.clip.weights(), torch.device("cuda" if torch.cuda.is_available() else "cpu")
        )

    def embed(self, traces: pa.Table) -> Location:
        """The cache folder that holds these traces with their embeddings."""
        folder = self._folder(traces)
        with FileLock(f"{folder}.lock"):
            if not (folder / FILES[-1]).stat():
                self._save(folder, traces, self._vectors(traces))
        return folder

    def subset(self, bank: Bank, rows: Integers) -> Location:
        from framesift.trace.index import blocks

        traces = bank.traces.take(rows)
        folder = self._folder(traces)
        with FileLock(f"{folder}.lock"):
            known = dict(zip(bank.settings, bank.setting_vectors, strict=True))
            self._save(folder, traces, (block for _, block in blocks(bank.vectors, rows)), known)
        return folder

    def _folder(self, traces: pa.Table) -> Location:
        summed = hashlib.sha256()
        for batch in traces.to_batches(10_000):
            summed.update("".join(f"{tuple(row.values())}" for row in batch.to_pylist()).encode())
        model = [self.clip.spec.recipe()["model"], self.clip.weights_sha256]
        key = digest(
            [summed.hexdigest(), model, self.settings.templates, self.settings.context == "words", _SETTING_TEMPLATE]
        )
        return locate(cache_folder("banks") / key)

    def _vectors(self, traces: pa.Table) -> Iterator[Floats]:
        with Progress("Embedding the bank", len(traces), "sentences") as progress:
            for batch in traces.to_batches(_BLOCK):
                texts = [self._text(Trace(**row)) for row in batch.to_pylist()]
                yield unit(np.sum([self._embed(template, texts) for template in self.settings.templates], axis=0))
                progress.advance(len(texts))

    def _text(self, trace: Trace) -> str:
        with_setting = trace.setting and self.settings.context == "words"
        return f"{trace.sentence} in a {trace.setting}" if with_setting else trace.sentence

    def _embed(self, template: str, texts: Sequence[str]) -> Floats:
        return self.tower.embed([template.replace("{}", text) for text in texts])

    def _save(
        self, folder: Location, traces: pa.Table, blocks: Iterator[Floats], known: dict[str, Floats] | None = None
    ) -> None:
        write_parquet(folder / FILES[0], traces)
        names = settings_of(traces)
        places = (
            self._embed(_SETTING_TEMPLATE, names) if names and not known else [(known or {})[name] for name in names]
        )
        with (folder / FILES[1]).writing() as path, path.open("wb") as file:
            np.save(file, np.array(places, np.float32))
        with (folder / FILES[2]).writing() as path, path.open("wb") as file:
            for block in blocks:
                if not file.tell():
                    header = {"descr": "<f4", "fortran_order": False, "shape": (len(traces), block.shape[1])}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(block.astype("<f4").tobytes())


def load_bank(folder: Location) -> Bank:
    with (folder / FILES[1]).local_copy() as places, (folder / FILES[2]).local_copy() as vectors:
        return Bank(read_parquet(folder / FILES[0]), np.load(vectors, mmap_mode="r"), np.load(places))


def prepare_bank(file: Location, embedder: Embedder) -> Location:
    """A bank file, embedded and brought to the size that the settings ask for."""
    folder = embedder.embed(read_bank(file))
    if size := embedder.settings.bank_size:
        from framesift.trace.curation import medoids

        bank = load_bank(folder)
        return embedder.subset(bank, medoids(bank.traces, bank.vectors, size))
    return folder


def build_bank(job: Job, files: Sequence[str], to: str, built_in: bool, merge_cosine: float) -> int:
    """Join sentence files into one bank, without near-duplicates and at most `trace.bank_size` long."""
    from framesift.trace.curation import medoids, without_near_duplicates

    parts = [read_bank(locate(file)) for file in files] + [read_bank(built_in_bank())] * built_in  # the user's prevail
    if not parts:
        raise UsageError("name at least one file of sentences, or pass --built-in")
    if not 0 < merge_cosine <= 1:
        raise UsageError("the cosine at which sentences merge must be above 0 and at most 1")
    _refuse_to_overwrite(to, job)
    require_both_sides(traces := pa.concat_tables(parts), "the bank")
    embedder = Embedder(text_model(job), job.trace)
    bank = load_bank(embedder.embed(traces))
    bank = load_bank(embedder.subset(bank, without_near_duplicates(bank.traces, bank.vectors, merge_cosine)))
    if size := job.trace.bank_size:
        bank = load_bank(embedder.subset(bank, medoids(bank.traces, bank.vectors, size)))
    write_bank(locate(to), bank.traces)
    return len(bank.traces)


def generate_bank(job: Job, to: str, endpoint: str, language_model: str, settings: int, per_side: int) -> int:
    """Answers are kept as they come, so that a rerun after a failure asks only for the rest."""
    if min(settings, per_side) < 1:
        raise UsageError("the numbers of settings and sentences must be 1 or more")
    _refuse_to_overwrite(to, job)
    writer = Writer(endpoint, language_model, os.environ.get("FRAMESIFT_LLM_API_KEY"))
    memo = locate(cache_folder("generating")) / digest([locate(to).uri, endpoint, language_model, settings, per_side])
    answers: dict[str, Any] = memo.read_json() or dict.fromkeys(writer.settings(settings))
    with Progress("Writing sentences", len(answers), "settings") as progress:
        for setting in answers:
            answers[setting] = answers[setting] or writer.traces(setting, per_side)
            memo.write_json(answers)
            progress.advance()
    traces = as_table(Trace(*trace) for written in answers.values() for trace in written)
    write_bank(locate(to), traces)
    memo.remove()
    return len(traces)


def _refuse_to_overwrite(to: str, job: Job) -> None:
    if locate(to).stat() and not job.replace:
        raise UsageError(f"{to} exists; choose another file, or pass --replace")

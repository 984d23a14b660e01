"""Embedding banks, with a cache for each model."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from filelock import FileLock

from framesift.arrays import Floats, Integers, unit
from framesift.console import Progress
from framesift.encoders.recipe import FeatureRecipe
from framesift.encoders.spec import EncoderSpec, SnippetSpec
from framesift.files import Location, cache_folder, locate
from framesift.files.parquet import read_parquet, write_parquet
from framesift.hashing import digest
from framesift.runtime.devices import local_device
from framesift.scorers.trace.bank import Bank, Trace, as_table, settings_of
from framesift.scorers.trace.bank_files import read_bank
from framesift.scorers.trace.settings import TraceSettings
from framesift.store.recipes import Record

if TYPE_CHECKING:
    from framesift.encoders.clip.network import TextTower

FILES = ("traces.parquet", "settings.npy", "vectors.npy")  # the last one is written last
# "Empty", or a fight in a shop would be taken for a boxing ring.
_SETTING_TEMPLATE = "CCTV footage of an empty {}"
_BLOCK = 1024


def text_model(
    given: EncoderSpec, features: Record | None = None, earlier: dict[str, str] | None = None
) -> FeatureRecipe:
    """The CLIP that made some features. For imported ones, or none, it is the one that the job has."""
    if features and not features.imported:
        return FeatureRecipe.stored(features.recipe, features.paths, given)
    return FeatureRecipe.settle("clip", given, SnippetSpec(), earlier or {})


@dataclass
class Embedder:
    clip: FeatureRecipe
    settings: TraceSettings
    gpus: int | None = None

    @cached_property
    def tower(self) -> "TextTower":
        from framesift.encoders.clip.network import text_tower

        return text_tower(self.clip, local_device(self.gpus))

    def embed(self, traces: pa.Table) -> Location:
        """The cache folder that holds these traces with their embeddings."""
        folder = self._folder(traces)
        with FileLock(f"{folder}.lock"):
            if not (folder / FILES[-1]).stat():
                self._save(folder, traces, self._vectors(traces))
        return folder

    def sentence(self, text: str) -> Floats:
        vectors = load_bank(self.embed(as_table([Trace("anomalous", "", "", text)]))).vectors
        return np.array(vectors[0])

    def subset(self, bank: Bank, rows: Integers) -> Location:
        from framesift.scorers.trace.index import blocks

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
        with Progress(
            "Embedding the bank" if len(traces) > 1 else "Embedding a concern", len(traces), "sentences"
        ) as progress:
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
        from framesift.scorers.trace.curation import medoids

        bank = load_bank(folder)
        return embedder.subset(bank, medoids(bank.traces, bank.vectors, size, embedder.gpus != 0))
    return folder

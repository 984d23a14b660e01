"""Train TRM/ESM on video-level labels, and TRACE's fusion on none."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from framesift.arrays import Integers, unit
from framesift.console import Progress, counted, note, some
from framesift.errors import FramesiftError, UsageError
from framesift.evaluation.labels import label_in_name
from framesift.evaluation.names import VideoNames, stem
from framesift.hashing import digest
from framesift.job import Job
from framesift.stages.scorers import clip_features, made_by, require
from framesift.stages.video_lists import load_labels, load_split
from framesift.storage import locate
from framesift.store import Store, VideoRow
from framesift.store.features import Features, common_timeline, joined_crops, open_features
from framesift.store.models import ModelCard, StoredModel
from framesift.store.sets import differences

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Training:
    """What `train` did."""

    model: str
    videos: int
    missing: list[str]  # listed for training, but without features


def train(store: Store, job: Job, kind: Literal["trm", "fusion"]) -> Training:
    if not job.model:
        raise UsageError("training needs --model PATH, the folder to write")
    stored, records = StoredModel(locate(job.model)), store.feature_records()
    names = _feature_names(job, kind, store)
    everything = rows = list(store.videos.all().values())
    for name in names:
        rows = store.rows_in(store.features(name), rows)
    videos, missing = _training_videos(job, kind, rows, everything)
    with ExitStack() as stack:
        widths = [each.width for each in _open(store, names, videos[0][0], stack)]
    features = [
        {"name": name, "recipe": records[name].recipe, "paths": records[name].paths, "width": width}
        for name, width in zip(names, widths, strict=True)
    ]
    training_set = digest(
        [[(row.fingerprint, label) for row, label in videos], [records[name].identity() for name in names]]
    )
    card = ModelCard(kind, (job.trm if kind == "trm" else job.fusion).model_dump(mode="json"), features, training_set)
    result = Training(job.model, len(videos), missing)
    if stored.exists():
        if stored.card().recipe() == card.recipe():
            return result
        if not job.replace:
            changes = differences(stored.card().recipe(), card.recipe())
            raise UsageError(f"{job.model} holds another model ({changes}); choose another --model, or pass --replace")
    (stored.folder / ".probe").write_bytes(b"")  # find out now, not after the first epoch
    (stored.folder / ".probe").remove()
    if missing:
        note(f"Training without {counted(len(missing), 'listed video')} that OUT has no features for: {some(missing)}")
    (_fit_trm if kind == "trm" else _fit_fusion)(_read(store, names, videos), job, card, stored)
    return result


def _feature_names(job: Job, kind: str, store: Store) -> Sequence[str]:
    records = store.feature_records()
    if kind == "fusion":
        clip, motion = (*job.features, None, None)[:2]
        names = (
            clip_features(records, clip or job.clip.name),
            made_by("timesformer", records, motion or job.timesformer.name),
        )
        if records[names[1]].recipe["encoder"] != "timesformer":
            raise UsageError(f"fusion needs TimeSformer's tokens, which '{names[1]}' lacks")
        return names
    if not job.features and len(records) != 1:
        raise UsageError(f"name the features to train on with --features; OUT has {', '.join(records) or 'none'}")
    for name in job.features:
        require(records, name)
    return job.features or list(records)


def _training_videos(
    job: Job, kind: str, rows: list[VideoRow], everything: list[VideoRow]
) -> tuple[list[tuple[VideoRow, bool]], list[str]]:
    """Each video once, however many copies there are, with its label; and the listed names that match none."""
    names = VideoNames(rows, everything)
    tested = {_identity(row) for row in names.match(load_split(job.split)).values()} if job.split else set()
    if job.train_split:
        labels = load_labels(job.train_split) if kind == "trm" else dict.fromkeys(load_split(job.train_split), False)
        found = names.match(labels)
        labelled, missing = (
            [(row, labels[name]) for name, row in found.items()],
            [name for name in labels if name not in found],
        )
        if leaked := [row.video for row, _ in labelled if _identity(row) in tested]:
            raise UsageError(f"these videos are in both the training and the test split: {some(leaked)}")
    else:
        rest = [row for row in rows if _identity(row) not in tested]
        labelled, missing = [(row, kind == "trm" and label_in_name(row.video, "with no --split")) for row in rest], []
        if kind == "trm" and not job.split:
            note("No split was given, so every stored video is trained on, test videos included")
    videos: dict[tuple[str, str | None], tuple[VideoRow, bool]] = {}
    for row, label in sorted(labelled, key=lambda pair: pair[0].video):
        if videos.setdefault(_identity(row), (row, label))[1] != label:
            raise UsageError(f"{row.video} is labelled both normal and anomalous")
    if not videos:
        raise UsageError(
            f"no training video has these features{'; the list has ' + some(missing, 3) if missing else ''}"
        )
    if kind == "trm" and len({label for _, label in videos.values()}) < 2:
        raise UsageError("training needs both normal and anomalous videos, and these all have one label")
    return list(videos.values()), missing


def _identity(row: VideoRow) -> tuple[str, str | None]:
    return stem(row.video), row.fingerprint


def _open(store: Store, names: Sequence[str], row: VideoRow, stack: ExitStack) -> list[Features]:
    return [stack.enter_context(open_features(store.features(name).table.file(row.video))) for name in names]


def _read(
    store: Store, names: Sequence[str], videos: list[tuple[VideoRow, bool]]
) -> Iterator[tuple[list[Features], bool]]:
    with Progress("Reading features", len(videos)) as progress:
        for row, label in videos:
            with ExitStack() as stack:
                sets = _open(store, names, row, stack)
                try:
                    common_timeline(sets)
                except UsageError as error:
                    raise UsageError(f"{row.video}: {error}") from None
                yield sets, label
            progress.advance()


def _evenly(length: int, most: int) -> Integers:
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.int64)


def _device(job: Job) -> "torch.device":
    import torch

    if job.resources.gpus and not torch.cuda.is_available():
        raise FramesiftError("training runs on this machine, which has no GPU; unset resources.gpus")
    return torch.device("cuda" if torch.cuda.is_available() and job.resources.gpus != 0 else "cpu")


def _fit_trm(videos: Iterator[tuple[list[Features], bool]], job: Job, card: ModelCard, stored: StoredModel) -> None:
    import torch

    from framesift.stages.fitting import fit, sample_file
    from framesift.trm.model import Trm

    width, device = sum(each["width"] for each in card.features), _device(job)
    labels, moments, snippets = list[float](), np.zeros((2, width)), 0
    with sample_file() as samples:
        for sets, label in videos:
            for view in joined_crops(sets):
                samples.add(chosen := view[_evenly(len(view), job.trm.max_snippets)])
                labels.append(float(label))
                moments += [chosen.sum(axis=0, dtype=float), np.square(chosen, dtype=float).sum(axis=0)]
                snippets += len(chosen)

        def build() -> Trm:
            model = Trm(width, job.trm)
            if job.trm.standardise:
                model.standardise(*torch.from_numpy(moments / snippets))
            return model

        def batch_of(indices: list[int]) -> Sequence[torch.Tensor]:
            padded = torch.nn.utils.rnn.pad_sequence(chosen := [samples[index] for index in indices], batch_first=True)
            mask = torch.arange(padded.shape[1]) < torch.tensor([len(each) for each in chosen])[:, None]
            return padded, mask, torch.tensor([labels[index] for index in indices])

        fit(build, batch_of, len(samples), job.trm, card, stored, device)


def _fit_fusion(videos: Iterator[tuple[list[Features], bool]], job: Job, card: ModelCard, stored: StoredModel) -> None:
    import torch

    from framesift.stages.fitting import fit, sample_file
    from framesift.trace.fusion import Fusion

    (clip_width, token_width), device = (each["width"] for each in card.features), _device(job)
    with sample_file() as samples:
        for sets, _ in videos:
            embeddings = unit(next(sets[0].by_crop()))[: len(common_timeline(sets))]
            padded = np.pad(embeddings, ((1, 1), (0, 0)), mode="edge")
            chosen = set(_evenly(len(embeddings), job.fusion.max_snippets).tolist())
            for place, tokens in enumerate(row[0] for chunk in sets[1].chunks("tokens") for row in chunk):
                if place in chosen:
                    samples.add(
                        np.concatenate([embeddings[place], padded[place : place + 3].mean(axis=0), tokens.ravel()])
                    )

        def batch_of(indices: list[int]) -> Sequence[torch.Tensor]:
            own, surroundings, tokens = torch.stack([samples[index] for index in indices]).tensor_split(
                [clip_width, 2 * clip_width], dim=1
            )
            return own, tokens.unflatten(1, (-1, token_width)), surroundings

        fit(
            lambda: Fusion(clip_width, token_width, job.fusion),
            batch_of,
            len(samples),
            job.fusion,
            card,
            stored,
            device,
        )

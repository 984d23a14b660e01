"""Train TRM/ESM on video-level labels, and TRACE's fusion on none."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

from framesift.console import Brief, counted, note, some
from framesift.errors import UsageError
from framesift.files import locate
from framesift.hashing import digest
from framesift.job import Job
from framesift.runtime.devices import local_device
from framesift.scorers.feature_choice import clip_features, made_by, require
from framesift.scorers.training_set import Videos, choose_videos, open_sets, read_videos
from framesift.store import Store
from framesift.store.models import ModelCard, StoredModel


@dataclass(frozen=True, repr=False)
class Training(Brief):
    """What `train` did."""

    model: str
    videos: int
    missing: list[str]  # listed for training, but without features


def train(store: Store, job: Job, kind: Literal["trm", "fusion"]) -> Training:
    if job.scorer not in ("trace", "trm"):
        raise UsageError(f"the {job.scorer} scorer has no model to train")
    if not job.model:
        raise UsageError("training needs --model PATH, the folder to write")
    stored, records = StoredModel(locate(job.model).guarded_by(store.root.guard)), store.feature_records()
    names = _feature_names(job, kind, store)
    everything = rows = list(store.videos.all().values())
    for name in names:
        store.features(name).refuse_thinned()
        rows = store.features(name).held(rows)
    videos, missing = choose_videos(job.train_split, job.split, kind == "trm", rows, everything)
    with ExitStack() as stack:
        widths = [each.width for each in open_sets(store, names, videos[0][0], stack)]
    features = [
        {"name": name, "recipe": records[name].recipe, "paths": records[name].paths, "width": width}
        for name, width in zip(names, widths, strict=True)
    ]
    training_set = digest(
        [[(row.fingerprint, label) for row, label in videos], [records[name].identity() for name in names]]
    )
    card = ModelCard(kind, (job.trm if kind == "trm" else job.fusion).model_dump(mode="json"), features, training_set)
    result = Training(job.model, len(videos), missing)
    if stored.holds(card):
        return result
    stored.claim(card, job.replace)
    if missing:
        note(f"Training without {counted(len(missing), 'listed video')} that OUT has no features for: {some(missing)}")
    _fit(kind, read_videos(store, names, videos), job, card, stored)
    return result


def _fit(kind: str, videos: Videos, job: Job, card: ModelCard, stored: StoredModel) -> None:
    import torch

    from framesift.scorers.trace.fusion_training import fit_fusion
    from framesift.scorers.trm.training import fit_trm

    device = torch.device(local_device(job.resources.gpus))
    if kind == "trm":
        fit_trm(videos, job.trm, card, stored, device)
    else:
        fit_fusion(videos, job.fusion, card, stored, device)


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

"""Training models on a worker."""

import shutil
import tempfile
from dataclasses import dataclass

from framesift.errors import StorageError
from framesift.runtime.resources import Slot
from framesift.scorers.linear import fit_linear
from framesift.scorers.training_set import read_videos
from framesift.store import Store, VideoRow
from framesift.store.models import ModelCard, StoredModel, Trained


@dataclass(frozen=True)
class Lesson:
    """One model, and what it learns from."""

    model: StoredModel
    card: ModelCard
    videos: list[tuple[VideoRow, bool]]
    sample_bytes: int  # The room that its samples take in a temporary file.


def train_models(store: Store, slot: Slot, lessons: list[Lesson]) -> list[tuple[str, Trained]]:
    """Each model's folder, and what is to be saved there. The driver saves it, since a worker may not see it."""
    return [(lesson.model.folder.uri, _train(store, slot, lesson)) for lesson in lessons]


def _train(store: Store, slot: Slot, lesson: Lesson) -> Trained:
    videos = read_videos(store, [each["name"] for each in lesson.card.features], lesson.videos)
    if lesson.card.kind == "linear":
        return fit_linear(videos, lesson.card)
    if (free := shutil.disk_usage(folder := tempfile.gettempdir()).free) < lesson.sample_bytes:
        raise StorageError(
            f"training needs about {lesson.sample_bytes / 1e9:.2g} GB in {folder}, which has {free / 1e9:.2g} GB "
            "free; set TMPDIR there, or lower max_snippets"
        )
    import torch

    from framesift.scorers.trace.fusion_training import fit_fusion
    from framesift.scorers.trm.training import fit_trm

    checkpoint = lesson.model.checkpoint if lesson.model.unfinished.stat() else None
    fit = fit_trm if lesson.card.kind == "trm" else fit_fusion
    return fit(videos, lesson.card, checkpoint, torch.device(slot.device))

"""Training the fusion, with no labels."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from framesift.arrays import unit
from framesift.files import Location
from framesift.scorers.fitting import fit, sample_file
from framesift.scorers.trace.fusion import Fusion
from framesift.scorers.trace.settings import FusionSettings
from framesift.scorers.training_set import Videos, evenly
from framesift.store.features import common_timeline
from framesift.store.models import ModelCard, Trained


def fit_fusion(videos: Videos, card: ModelCard, checkpoint: Location | None, device: torch.device) -> Trained:
    settings = FusionSettings.parse(card.settings)
    clip_width, token_width = (each["width"] for each in card.features)
    with sample_file() as samples:
        for sets, _ in videos:
            embeddings = unit(next(sets[0].by_crop()))[: len(common_timeline(sets))]
            padded = np.pad(embeddings, ((1, 1), (0, 0)), mode="edge")
            chosen = set(evenly(len(embeddings), settings.max_snippets).tolist())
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

        build = partial(Fusion, clip_width, token_width, settings)
        return fit(build, batch_of, len(samples), settings.epochs, card, checkpoint, device)

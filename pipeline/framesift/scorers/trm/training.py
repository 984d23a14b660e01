"""Training TRM/ESM on video-level labels."""

from collections.abc import Sequence

import numpy as np
import torch

from framesift.scorers.fitting import fit, sample_file
from framesift.scorers.training_set import Videos, evenly
from framesift.scorers.trm.model import Trm
from framesift.scorers.trm.settings import TrmSettings
from framesift.store.features import joined_crops
from framesift.store.models import ModelCard, StoredModel


def fit_trm(videos: Videos, settings: TrmSettings, card: ModelCard, stored: StoredModel, device: torch.device) -> None:
    width = sum(each["width"] for each in card.features)
    labels, moments, snippets = list[float](), np.zeros((2, width)), 0
    with sample_file() as samples:
        for sets, label in videos:
            for view in joined_crops(sets):
                samples.add(chosen := view[evenly(len(view), settings.max_snippets)])
                labels.append(float(label))
                moments += [chosen.sum(axis=0, dtype=float), np.square(chosen, dtype=float).sum(axis=0)]
                snippets += len(chosen)

        def build() -> Trm:
            model = Trm(width, settings)
            if settings.standardise:
                model.standardise(*torch.from_numpy(moments / snippets))
            return model

        def batch_of(indices: list[int]) -> Sequence[torch.Tensor]:
            padded = torch.nn.utils.rnn.pad_sequence(chosen := [samples[index] for index in indices], batch_first=True)
            mask = torch.arange(padded.shape[1]) < torch.tensor([len(each) for each in chosen])[:, None]
            return padded, mask, torch.tensor([labels[index] for index in indices])

        fit(build, batch_of, len(samples), settings, card, stored, device)

"""Training TRM/ESM on video-level labels."""

import itertools

import numpy as np
import torch
from torch import Tensor

from framesift.arrays import Flags, Floats, Integers
from framesift.files import Location
from framesift.scorers.fitting import fit, sample_file
from framesift.scorers.training_set import Videos, evenly
from framesift.scorers.trm.ensemble import Ensemble, compressed
from framesift.scorers.trm.settings import TrmSettings
from framesift.store.features import joined_crops
from framesift.store.models import ModelCard, Trained


def fit_trm(videos: Videos, card: ModelCard, checkpoint: Location | None, device: torch.device) -> Trained:
    settings, width = TrmSettings.parse(card.settings), sum(each["width"] for each in card.features)
    labels, owners, moments, snippets = list[bool](), list[int](), np.zeros((2, width)), 0
    with sample_file() as samples:
        for sets, label in videos:
            for view in joined_crops(sets):
                samples.add(chosen := compressed(view[evenly(len(view), settings.max_snippets)], settings))
                owners.append(len(labels))
                moments += [chosen.sum(axis=0, dtype=float), np.square(chosen, dtype=float).sum(axis=0)]
                snippets += len(chosen)
            labels.append(label)
        anomalous, held_out_by = np.array(labels)[owners], _held_out_by(np.array(labels), settings)[owners]

        def build() -> Ensemble:
            ensemble = Ensemble(width, settings)
            for model in ensemble.models if settings.standardise else ():
                model.standardise(*torch.from_numpy(moments / snippets))
            return ensemble

        def batch_of(indices: list[int]) -> list[Tensor]:
            padded = torch.nn.utils.rnn.pad_sequence(chosen := [samples[index] for index in indices], batch_first=True)
            mask = torch.arange(padded.shape[1]) < torch.tensor([len(each) for each in chosen])[:, None]
            return [padded, mask, torch.tensor(anomalous[indices]).float(), torch.tensor(held_out_by[indices])]

        def held_out_auc(ensemble: Ensemble) -> float | None:
            peaks = np.zeros(len(samples))
            for number, model in enumerate(ensemble.models):
                own = np.flatnonzero(held_out_by == number)
                for first in range(0, len(own), settings.batch_size):
                    rows = own[first : first + settings.batch_size]
                    features, mask = (each.to(device) for each in itertools.islice(batch_of(rows.tolist()), 2))
                    peaks[rows] = (model(features, mask)[0] * mask).amax(dim=1).cpu().numpy()
            return _auc(peaks[(held_out_by >= 0) & anomalous], peaks[(held_out_by >= 0) & ~anomalous])

        epochs = settings.epochs_for(len(samples))
        return fit(build, batch_of, len(samples), epochs, card, checkpoint, device, held_out_auc)


def _held_out_by(labels: Flags, settings: TrmSettings) -> Integers:
    """For each video, the member that leaves it out, or -1. Both labels get their share."""
    members, random = np.full(len(labels), -1), np.random.default_rng(settings.seed)
    for label in (False, True):
        shuffled = random.permutation(np.flatnonzero(labels == label))
        turns = np.arange(settings.members).repeat(int(settings.held_out * len(shuffled)))[: len(shuffled)]
        members[shuffled[: len(turns)]] = turns
    return members


def _auc(anomalous: Floats, normal: Floats) -> float | None:
    if not (anomalous.size and normal.size):
        return None
    below, not_above = (np.searchsorted(np.sort(normal), anomalous, side) for side in ("left", "right"))
    return float((below + not_above).mean() / 2 / len(normal))

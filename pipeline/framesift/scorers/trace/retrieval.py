"""Scoring one video against a bank."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from framesift import curves
from framesift.arrays import Floats, Integers
from framesift.scorers.trace import cues
from framesift.scorers.trace.bank import SIDES, Bank, Side, Trace, groups
from framesift.scorers.trace.index import Index, best
from framesift.scorers.trace.settings import TraceSettings

_CLIP_LOGIT_SCALE = 100
_SURE_OF_SETTING = 0.5  # below this no setting is assumed: a wrong one could excuse an incident


@dataclass(frozen=True)
class Retrieved:
    scores: Floats
    setting: str | None
    nearest: dict[Side, Integers]  # bank rows for each snippet, nearest first


class Retriever:
    def __init__(self, bank: Bank, settings: TraceSettings, use_gpu: bool = False) -> None:
        self._bank, self._settings = bank, settings
        self._groups = groups(bank.traces, ["side", "setting"]) | groups(bank.traces, ["side"])
        self._index = functools.cache(lambda key: Index(bank.vectors, self._groups[key], use_gpu))

    def __call__(self, views: Iterable[Floats], edge_seconds: Floats) -> Retrieved:
        """`views` has each crop's unit embeddings, (snippets, width). The first gives the setting and sentences."""
        settings, by_view, nearest = self._settings, list[Floats](), dict[Side, Integers]()
        for view in views:
            if not by_view:
                setting, belief = self._setting(view)
            found = {side: self._search(side, view, setting, belief) for side in SIDES}
            by_view.append(found["anomalous"][0] - found["normal"][0] + settings.motion_weight * cues.motion(view))
            nearest = nearest or {side: rows for side, (_, rows) in found.items()}
        margins = np.mean(by_view, axis=0)
        margins = margins - cues.camera_offset(margins, edge_seconds, settings.camera_offset)
        margins = curves.smooth(margins, edge_seconds, settings.smoothing_seconds)
        margins = curves.fill_gaps(margins, edge_seconds, settings.merge_gap_seconds)
        scores = expit((margins - settings.bias) / settings.temperature)
        return Retrieved(scores, setting, nearest)

    def traces(self, rows: Integers) -> list[Trace]:
        return [self._bank.trace(row) for row in rows]

    def _setting(self, embeddings: Floats) -> tuple[str | None, float]:
        """The video's setting, and a belief in it that runs from 0 (only just sure enough) to 1."""
        if self._settings.context != "select" or not self._bank.settings:
            return None, 0
        if self._settings.setting:
            return self._settings.setting, 1
        odds = softmax(_CLIP_LOGIT_SCALE * self._bank.setting_vectors @ embeddings.mean(axis=0))
        belief = (odds.max() - _SURE_OF_SETTING) / (1 - _SURE_OF_SETTING)
        return (self._bank.settings[odds.argmax()], belief) if belief > 0 else (None, 0)

    def _search(self, side: Side, queries: Floats, setting: str | None, belief: float) -> tuple[Floats, Integers]:
        """How like this side each query is, and the rows that say so."""
        k = self._settings.k
        everywhere = self._settings.context != "words" and (side, "") in self._groups
        general = self._index((side, "") if everywhere else (side,)).search(queries, k)
        likeness = self._aggregate(general[0])
        if setting is None or (side, setting) not in self._groups:
            return likeness, general[1]
        # A setting has few sentences, which a mean of k would drown: its nearest one can prevail alone.
        local = self._index((side, setting)).search(queries, k)
        likeness = likeness + belief * np.maximum(local[0][:, 0] - likeness, 0)
        return likeness, best([general, local] if everywhere else [local], k)[1]

    def _aggregate(self, similarities: Floats) -> Floats:
        if self._settings.aggregation == "max":
            return similarities[:, 0]
        sharp = self._settings.aggregation == "softmax"
        weights = softmax(similarities / self._settings.temperature, axis=1) if sharp else None
        mean: Floats = np.average(similarities, axis=1, weights=weights)
        return mean

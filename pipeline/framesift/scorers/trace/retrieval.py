"""How like a bank's sentences some pictures are."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from framesift.arrays import Floats, Integers
from framesift.scorers.trace.bank import Bank, Side, Trace, groups
from framesift.scorers.trace.index import Index, best
from framesift.scorers.trace.settings import TraceSettings

_CLIP_LOGIT_SCALE = 100
_SURE_OF_SETTING = 0.5  # Below this no setting is assumed, since a wrong one could excuse an incident.


@dataclass(frozen=True)
class Context:
    setting: str | None = None
    belief: float = 0  # It runs from 0, for only just sure enough, to 1.


class Retriever:
    def __init__(self, bank: Bank, settings: TraceSettings, use_gpu: bool = False) -> None:
        self._bank, self._settings, self._use_gpu = bank, settings, use_gpu
        self._rows = groups(bank.traces, ["side", "kind", "setting"])
        self._index = functools.cache(self._make_index)
        self.kinds = {kind for side, kind, _ in self._rows if side == "anomalous"}

    def context(self, embeddings: Floats) -> Context:
        if self._settings.context != "select" or not self._bank.settings:
            return Context()
        if self._settings.setting:
            return Context(self._settings.setting, 1)
        odds = softmax(_CLIP_LOGIT_SCALE * self._bank.setting_vectors @ embeddings.mean(axis=0))
        belief = (odds.max() - _SURE_OF_SETTING) / (1 - _SURE_OF_SETTING)
        return Context(self._bank.settings[odds.argmax()], belief) if belief > 0 else Context()

    def likeness(
        self, kinds: frozenset[str] | None, queries: Floats, context: Context, nearer_half: bool = False
    ) -> Floats:
        """How like the anomalous sentences of these kinds each query is; with None, how like the normal ones.

        A few sentences each describe another scene, so with `nearer_half` no more than half of them count.
        """
        return self._search(kinds, queries, context, nearer_half)[0]

    def nearest(self, kinds: frozenset[str] | None, query: Floats, context: Context, count: int) -> list[Trace]:
        return [self._bank.trace(row) for row in self._search(kinds, query[None], context)[1][0, :count]]

    def _search(
        self, kinds: frozenset[str] | None, queries: Floats, context: Context, nearer_half: bool = False
    ) -> tuple[Floats, Integers]:
        k = self._settings.k
        everywhere = self._settings.context != "words" and self._index(kinds, "")
        sentences = everywhere or self._index(kinds, None)
        assert sentences
        general = sentences.search(queries, min(k, math.ceil(sentences.size / 2)) if nearer_half else k)
        likeness = self._aggregate(general[0])
        if context.setting is None or not (index := self._index(kinds, context.setting)):
            return likeness, general[1]
        # A setting has few sentences, which a mean of k would drown, so its nearest one can prevail alone.
        local = index.search(queries, k)
        likeness = likeness + context.belief * np.maximum(local[0][:, 0] - likeness, 0)
        return likeness, best([general, local] if everywhere else [local], k)[1]

    def _make_index(self, kinds: frozenset[str] | None, setting: str | None) -> Index | None:
        """With a setting of None, the sentences of every setting."""
        side: Side = "normal" if kinds is None else "anomalous"
        rows = [
            each
            for (its_side, kind, its_setting), each in self._rows.items()
            if its_side == side and (kinds is None or kind in kinds) and setting in (None, its_setting)
        ]
        return Index(self._bank.vectors, np.sort(np.concatenate(rows)), self._use_gpu) if rows else None

    def _aggregate(self, similarities: Floats) -> Floats:
        if self._settings.aggregation == "max":
            return similarities[:, 0]
        sharp = self._settings.aggregation == "softmax"
        weights = softmax(similarities / self._settings.temperature, axis=1) if sharp else None
        mean: Floats = np.average(similarities, axis=1, weights=weights)
        return mean

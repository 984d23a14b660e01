"""From one video's embeddings to its scores, and the reasons for them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from framesift import curves
from framesift.arrays import Flags, Floats
from framesift.scorers.trace import cues, kinds
from framesift.scorers.trace.kinds import USUAL_BIAS, Group
from framesift.scorers.trace.retrieval import Context, Retriever
from framesift.scorers.trace.settings import TraceSettings
from framesift.store.scores import Explanation
from framesift.video.areas import WHOLE, Areas, Box

_WHOLE_HANDICAP = 0.01  # A whole picture is a second chance to cross the bar, so it has to do better.
_ALL = "all kinds"
_MUTED = -1.0
_SENTENCES_SHOWN = 3
_MASK_SIDE = 64


@dataclass(frozen=True)
class Pictures:
    """Whole pictures."""

    views: Iterable[Floats]  # Each crop's unit embeddings, as (snippets, width).
    edge_seconds: Floats


@dataclass(frozen=True)
class Motion:
    """The places that move."""

    embeddings: Floats
    edge_seconds: Floats
    boxes: Floats
    abruptness: Floats


@dataclass(frozen=True)
class Tailoring:
    """What is particular to one camera."""

    concerns: Mapping[str, Floats] = field(default_factory=dict)  # Each sentence's embedding.
    leave_out: tuple[str, ...] = ()
    areas: Areas = field(default_factory=Areas)
    bars: Mapping[str, float] = field(default_factory=dict)  # What calibration found, by the group's name.


@dataclass(frozen=True)
class Evidence:
    groups: list[Group]
    margins: Floats  # Smoothed, as (groups, snippets).
    edge_seconds: Floats
    context: Context
    pictures: Floats  # For each snippet, the embedding of the whole picture at its time.
    motion: Motion | None = None
    from_picture: Floats | None = None  # Like `margins`: by how much the whole picture led the place that moves.


class Detector:
    def __init__(self, retriever: Retriever, settings: TraceSettings) -> None:
        self._retriever, self._settings = retriever, settings

    def evidence(self, pictures: Pictures, motion: Motion | None, tailoring: Tailoring) -> Evidence:
        wanted = kinds.without(self._retriever.kinds, tailoring.leave_out)
        together = [Group(_ALL, frozenset(wanted), USUAL_BIAS)] if wanted else []
        groups = kinds.grouped(wanted) if motion else together
        groups += [Group(sentence, frozenset(), concern=True) for sentence in tailoring.concerns]
        if motion:
            return self._from_motion(groups, next(iter(pictures.views)), pictures.edge_seconds, motion, tailoring)
        by_view = list[Floats]()
        for view in pictures.views:
            if not by_view:
                first, context = view, self._retriever.context(view)
            margins = self._margins(groups, view, context, tailoring)
            margins[: len(together)] += self._settings.motion_weight * cues.change(view)
            by_view.append(margins)
        margins = self._settled(groups, np.mean(by_view, axis=0), pictures.edge_seconds)
        return Evidence(groups, margins, pictures.edge_seconds, context, first)

    def scores(self, evidence: Evidence, tailoring: Tailoring) -> Floats:
        lead = self._leads(evidence, tailoring).max(axis=0, initial=_MUTED)
        lead = curves.fill_gaps(lead, evidence.edge_seconds, self._settings.merge_gap_seconds)
        scores: Floats = expit((lead + USUAL_BIAS - self._settings.bias) / self._settings.temperature)
        return scores

    def explain(self, evidence: Evidence, tailoring: Tailoring, snippet: int) -> Explanation:
        place = int(self._leads(evidence, tailoring, slice(snippet, snippet + 1)).argmax())
        if not evidence.groups[
            place
        ].concern:  # A fight often crosses the lower bar of falls first, and is still a fight.
            place = int(
                np.where([each.concern for each in evidence.groups], _MUTED, evidence.margins[:, snippet]).argmax()
            )
        group, embedding, box = evidence.groups[place], evidence.pictures[snippet], list(WHOLE)
        if evidence.motion and evidence.from_picture is not None and evidence.from_picture[place, snippet] <= 0:
            embedding, box = evidence.motion.embeddings[snippet], evidence.motion.boxes[snippet].tolist()
        normal = [
            each.sentence for each in self._retriever.nearest(None, embedding, evidence.context, _SENTENCES_SHOWN)
        ]
        if group.concern:
            kind, example, anomalous = group.name, group.name, [group.name]
        else:
            traces = self._retriever.nearest(group.kinds, embedding, evidence.context, _SENTENCES_SHOWN)
            kind, anomalous = Counter(each.kind for each in traces).most_common(1)[0][0], [x.sentence for x in traces]
            example = next(each.sentence for each in traces if each.kind == kind)
        reason = f'{"your concern" if group.concern else kind}: more like "{example}" than "{normal[0]}"'
        return Explanation(reason, kind, evidence.context.setting, anomalous, normal, box)

    def _from_motion(
        self, groups: list[Group], pictures: Floats, picture_edges: Floats, motion: Motion, tailoring: Tailoring
    ) -> Evidence:
        # An inferred setting measures worse here than none, so only a named one counts.
        context, edges = self._retriever.context(pictures) if self._settings.setting else Context(), motion.edge_seconds
        moving = self._margins(groups, motion.embeddings, context, tailoring)
        built_in = {group.name for group in kinds.BUILT_IN}
        cued = [group.name in built_in and not group.concern for group in groups]  # The user's own may lie still.
        moving[cued] += self._settings.motion_weight * cues.abruptness(motion.abruptness)
        moving = self._settled(groups, moving, edges)
        at = np.searchsorted(picture_edges[1:-1], (edges[:-1] + edges[1:]) / 2)
        whole = np.full_like(moving, _MUTED)
        if tailoring.areas:  # Whole pictures show the ignored areas, and so do places found before the areas were set.
            moving[:, ~_counts(motion.boxes, tailoring.areas)] = _MUTED
        elif lasting := [place for place, group in enumerate(groups) if group.lasting]:
            chosen = [groups[place] for place in lasting]
            margins = self._margins(chosen, pictures, context, tailoring)[:, at]
            whole[lasting] = self._settled(chosen, margins, edges) - _WHOLE_HANDICAP
        return Evidence(groups, np.maximum(moving, whole), edges, context, pictures[at], motion, whole - moving)

    def _margins(self, groups: list[Group], embeddings: Floats, context: Context, tailoring: Tailoring) -> Floats:
        likenesses = [
            embeddings @ tailoring.concerns[group.name]
            if group.concern
            else self._retriever.likeness(group.kinds, embeddings, context, nearer_half=group.name != _ALL)
            for group in groups
        ]
        return np.reshape(likenesses, (-1, len(embeddings))) - self._retriever.likeness(None, embeddings, context)

    def _settled(self, groups: list[Group], margins: Floats, edges: Floats) -> Floats:
        """Without the camera's ordinary view, and smoothed."""
        settled = np.empty(margins.shape)
        for place, (group, row) in enumerate(zip(groups, margins, strict=True)):
            own = row - cues.camera_offset(row, edges, group.bar, self._settings.camera_offset)
            settled[place] = curves.smooth(own, edges, self._settings.smoothing_seconds)
        return settled

    def _leads(self, evidence: Evidence, tailoring: Tailoring, snippets: slice = slice(None)) -> Floats:
        """By how much each group's margin clears its bar."""
        bars = np.array([tailoring.bars.get(group.name, group.bar) for group in evidence.groups])
        leads: Floats = evidence.margins[:, snippets] - bars[:, None]
        return leads


def _counts(boxes: Floats, areas: Areas) -> Flags:
    """Whether any of each box lies in what counts."""
    mask = areas.mask(_MASK_SIDE, _MASK_SIDE)
    return np.array([mask[Box(*box).slices(_MASK_SIDE, _MASK_SIDE)].any() for box in boxes.tolist()])

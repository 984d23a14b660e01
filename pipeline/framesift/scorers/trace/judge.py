"""TRACE on a worker: one video's stored features in, its verdict out."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from framesift.arrays import Floats, unit
from framesift.files import Location
from framesift.scorers.trace.detector import Detector, Evidence, Motion, Pictures, Tailoring
from framesift.scorers.trace.embedding import load_bank
from framesift.scorers.trace.retrieval import Retriever
from framesift.scorers.trace.settings import FusionSettings, TraceSettings
from framesift.store.features import Features, Timeline, common_timeline
from framesift.store.models import ModelCard
from framesift.store.scores import Verdict


class TraceJudge:
    def __init__(
        self,
        bank: Location,
        settings: TraceSettings,
        tailorings: Mapping[str | None, Tailoring],  # By camera. That of None serves all the others.
        fusion: tuple[ModelCard, bytes] | None,
        large: bool,
        device: str,
    ) -> None:
        self._detector = Detector(Retriever(load_bank(bank), settings, use_gpu=large and device == "cuda"), settings)
        self._tailorings, self._threshold, self._device, self._fusion = tailorings, settings.threshold, device, None
        if fusion:
            from safetensors.torch import load

            from framesift.scorers.trace.fusion import Fusion

            card, weights = fusion
            self._fusion = Fusion(
                card.features[0]["width"], card.features[1]["width"], FusionSettings.parse(card.settings)
            )
            self._fusion.load_state_dict(load(weights))
            self._fusion.to(device).eval().requires_grad_(False)

    def __call__(self, sets: Sequence[Features], camera: str) -> Verdict:
        (timeline, evidence), tailoring = self.evidence(sets, camera), self._tailoring(camera)
        explain = partial(self._detector.explain, evidence, tailoring)
        return Verdict(timeline, self._detector.scores(evidence, tailoring), self._threshold, explain)

    def evidence(self, sets: Sequence[Features], camera: str) -> tuple[Timeline, Evidence]:
        """The first set has whole pictures. A second has TimeSformer's tokens for the fusion, or else the motion."""
        timeline, motion = common_timeline(sets if self._fusion else sets[:1]), None
        length = len(timeline)
        pictures = Pictures(
            (unit(self._fused(view[:length], sets)) for view in sets[0].by_crop()), timeline.edge_seconds()
        )
        if len(sets) > 1 and not self._fusion:
            timeline = sets[1].timeline
            embeddings, boxes, abruptness = (sets[1].array(name)[:, 0] for name in ("embedding", "box", "abruptness"))
            motion = Motion(unit(embeddings), timeline.edge_seconds(), boxes, abruptness)
        return timeline, self._detector.evidence(pictures, motion, self._tailoring(camera))

    def _tailoring(self, camera: str) -> Tailoring:
        return self._tailorings.get(camera) or self._tailorings[None]

    def _fused(self, embeddings: Floats, sets: Sequence[Features]) -> Floats:
        if self._fusion is None:
            return embeddings
        import torch

        fused, first = np.empty_like(embeddings), 0
        for chunk in sets[1].chunks("tokens"):
            rows = slice(first, first := min(first + len(chunk), len(embeddings)))
            inputs = (
                torch.tensor(values, device=self._device)
                for values in (embeddings[rows], chunk[: rows.stop - rows.start, 0])
            )
            fused[rows] = self._fusion(*inputs).cpu().numpy()
        return fused

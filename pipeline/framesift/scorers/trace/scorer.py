"""TRACE on stored features."""

import difflib
import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from framesift.arrays import Floats, unit
from framesift.console import note
from framesift.errors import UsageError
from framesift.files import Location, locate
from framesift.scorers.base import Loader, Plan, Request, Scorer
from framesift.scorers.feature_choice import clip_features, features_for
from framesift.scorers.trace import embedding
from framesift.scorers.trace.bank import settings_of
from framesift.scorers.trace.bank_files import built_in_bank, read_bank, require_both_sides
from framesift.scorers.trace.settings import FusionSettings, TraceSettings
from framesift.store.features import Features, common_timeline
from framesift.store.models import ModelCard, StoredModel
from framesift.store.recipes import Record
from framesift.store.scores import Explanation, Verdict
from framesift.user_files import read_text

_LARGE_BANK_BYTES = 5 << 20  # about 100,000 sentences; a smaller bank is searched faster than its features are read
_SENTENCES_SHOWN = 3


class TraceScorer(TraceSettings, Scorer):
    def encoders(self, asked: Sequence[str], train: bool) -> list[str]:
        return ["clip", "timesformer"] if train else ["clip"]

    def plan(self, request: Request) -> Plan:
        store, available, earlier = request.store, request.available, request.earlier
        settings = self.over(earlier.get("trace", {}))
        settings = settings.model_copy(
            update={"setting": settings.setting and " ".join(settings.setting.lower().split())}
        )
        model = StoredModel(locate(request.model)) if request.model else None
        named = request.features or tuple(earlier.get("features", ()))
        if model:
            features = features_for(model.card(), available, request.features)
        else:
            features = (clip_features(available, named[0] if named else request.spec("clip").name),)
        clip = embedding.text_model(request.spec("clip"), available[features[0]], earlier.get("text_model"))
        # A copy of the bank stays with the scores, so that a release with another built-in bank changes nothing.
        kept = store.root / "recipes/banks"
        keeps_its_bank = earlier and "bank" not in self.explicit()
        file = (
            kept / earlier["bank_sha256"]
            if keeps_its_bank
            else locate(settings.bank)
            if settings.bank
            else built_in_bank()
        )
        text = read_text(file).encode()
        copy = kept / hashlib.sha256(text).hexdigest()
        if not copy.stat() or settings.setting != earlier.get("trace", {}).get("setting"):
            _check_bank(file, settings)
        recipe = {
            "scorer": "trace",
            "trace": settings.model_dump(mode="json", exclude={"bank"}),
            "bank_sha256": copy.name,
            "text_model": {key: clip.values()[key] for key in ("model", "pretrained", "weights_sha256")},
            "model_sha256": model and model.card().weights_sha256,
            "features": request.identities(features),
        }

        def prepare() -> Loader:
            copy.write_bytes(text)
            cached = embedding.prepare_bank(copy, embedding.Embedder(clip, settings, request.gpus))
            if available[features[0]].imported:
                _check_width(
                    available[features[0]], embedding.load_bank(cached).vectors.shape[1], clip.values()["model"]
                )
            shared = store.work / "banks" / cached.name
            for name in [] if (shared / embedding.FILES[-1]).stat() else embedding.FILES:
                (cached / name).copy_to(shared / name)
            fusion = (model.card(), model.weights(model.card().weights_sha256)) if model else None
            return partial(_Judge, shared, settings, fusion, len(text) > _LARGE_BANK_BYTES)

        return Plan(
            features,
            recipe,
            {"model": request.model} if request.model else {},
            prepare,
            bool(model) or len(text) > _LARGE_BANK_BYTES,
        )


def _check_bank(file: Location, settings: TraceSettings) -> None:
    require_both_sides(traces := read_bank(file), file)
    if settings.setting and settings.setting not in (known := settings_of(traces)):
        near = difflib.get_close_matches(settings.setting, known) or known
        raise UsageError(f"the bank has no setting '{settings.setting}'; it has {', '.join(near) or 'none'}")
    if settings.setting and settings.context != "select":
        raise UsageError("trace.setting needs trace.context=select")


def _check_width(features: Record, width: int, model: str) -> None:
    if features.recipe["width"] != width:
        raise UsageError(
            f"the imported features are {features.recipe['width']} wide, so not {model}'s; "
            "set clip.model, or use --scorer trm"
        )
    note(f"Taking the imported features for {model}'s; set clip.model if another CLIP made them")


class _Judge:
    def __init__(
        self, bank: Location, settings: TraceSettings, fusion: tuple[ModelCard, bytes] | None, large: bool, device: str
    ) -> None:
        from framesift.scorers.trace.retrieval import Retriever  # FAISS is for workers

        self._retriever = Retriever(embedding.load_bank(bank), settings, use_gpu=large and device == "cuda")
        self._threshold, self._device, self._fusion = settings.threshold, device, None
        if fusion:
            from safetensors.torch import load

            from framesift.scorers.trace.fusion import Fusion

            card, weights = fusion
            self._fusion = Fusion(
                card.features[0]["width"], card.features[1]["width"], FusionSettings.parse(card.settings)
            )
            self._fusion.load_state_dict(load(weights))
            self._fusion.to(device).eval().requires_grad_(False)

    def __call__(self, sets: Sequence[Features]) -> Verdict:
        timeline = common_timeline(sets)
        views = (unit(self._fused(view[: len(timeline)], sets)) for view in sets[0].by_crop())
        found = self._retriever(views, timeline.edge_seconds())

        def explain(snippet: int) -> Explanation:
            anomalous, normal = (
                self._retriever.traces(rows[snippet, :_SENTENCES_SHOWN]) for rows in found.nearest.values()
            )
            kind = Counter(trace.kind for trace in anomalous).most_common(1)[0][0]
            example = next(trace.sentence for trace in anomalous if trace.kind == kind)
            return Explanation(
                f'{kind}: more like "{example}" than "{normal[0].sentence}"',
                kind,
                found.setting,
                [trace.sentence for trace in anomalous],
                [trace.sentence for trace in normal],
            )

        return Verdict(timeline, found.scores, self._threshold, explain)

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

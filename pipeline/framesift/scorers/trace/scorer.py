"""TRACE's plan: which features and bank it reads, and its recipe."""

import difflib
import hashlib
from collections.abc import Sequence
from functools import partial

from framesift.console import note, note_once
from framesift.errors import UsageError
from framesift.files import Location, locate
from framesift.scorers.base import Loader, Plan, Request, Scorer
from framesift.scorers.feature_choice import clip_features, features_for, motion_features
from framesift.scorers.trace import embedding
from framesift.scorers.trace.bank import groups, settings_of
from framesift.scorers.trace.bank_files import built_in_bank, read_bank, require_both_sides
from framesift.scorers.trace.settings import MOTION_DEFAULTS, TraceSettings
from framesift.scorers.trace.tailoring import Tailorings
from framesift.store.models import StoredModel
from framesift.store.recipes import Recipe, Record
from framesift.user_files import read_text

_LARGE_BANK_BYTES = 5 << 20  # About 100,000 sentences. A smaller bank is searched faster than the features are read.


class TraceScorer(TraceSettings, Scorer):
    def encoders(self, asked: Sequence[str], train: bool) -> list[str]:
        return ["clip", "timesformer"] if train else ["clip"]

    def settled_look(self, earlier: Recipe) -> str | None:
        """The user's, or that of the stored scores. Recipes name it only where it is `motion`."""
        return self.look or (earlier["trace"].get("look", "whole") if "trace" in earlier else None)

    def plan(self, request: Request) -> Plan:
        store, earlier = request.store, request.earlier
        model = StoredModel(locate(request.model)) if request.model else None
        features, motion = self._features(request, model)
        settings = self.over((MOTION_DEFAULTS if motion else {}) | earlier.get("trace", {}))
        settings = settings.model_copy(
            update={"setting": settings.setting and " ".join(settings.setting.lower().split())}
        )
        clip = embedding.text_model(request.spec("clip"), request.available[features[0]], earlier.get("text_model"))
        # A copy of the bank stays with the scores, so that a release with another built-in bank changes nothing.
        kept = store.root / "recipes/banks"
        file = locate(settings.bank) if settings.bank else built_in_bank()
        file = kept / earlier["bank_sha256"] if earlier and "bank" not in self.explicit() else file
        text = read_text(file).encode()
        copy, large = kept / hashlib.sha256(text).hexdigest(), len(text) > _LARGE_BANK_BYTES
        recipe = {
            "scorer": "trace",
            "trace": settings.model_dump(mode="json", exclude={"bank", "look"})
            | ({"look": "motion"} if motion else {}),
            "bank_sha256": copy.name,
            "text_model": {key: clip.values()[key] for key in ("model", "pretrained", "weights_sha256")},
            "model_sha256": model and model.card().weights_sha256,
            "features": request.identities([*features, *filter(None, [motion])]),
        }
        tailorings = Tailorings.of(request, recipe)
        recipe |= {"tailoring": tailorings.values} if tailorings.values else {}
        if not copy.stat() or recipe != earlier:
            _check_bank(file, settings, tailorings)

        def prepare() -> Loader:
            from framesift.scorers.trace.judge import TraceJudge  # This imports FAISS.

            copy.write_bytes(text)
            embedder = embedding.Embedder(clip, settings, request.gpus)
            cached = embedding.prepare_bank(copy, embedder)
            if (record := request.available[features[0]]).imported:
                _check_width(record, embedding.load_bank(cached).vectors.shape[1], clip.values()["model"])
            shared = store.work / "banks" / cached.name
            for name in [] if (shared / embedding.FILES[-1]).stat() else embedding.FILES:
                (cached / name).copy_to(shared / name)
            fusion = (model.card(), model.weights(model.card().weights_sha256)) if model else None
            return partial(TraceJudge, shared, settings, tailorings.loaded(embedder.sentence), fusion, large)

        paths = {"model": request.model} if request.model else {}
        return Plan(features, recipe, paths, prepare, bool(model) or large, motion, tailorings.for_camera)

    def _features(self, request: Request, model: StoredModel | None) -> tuple[tuple[str, ...], str | None]:
        """The sets that it needs, and the set with the places that move, if it reads one."""
        if model:
            return features_for(model.card(), request.available, request.features), None
        available, look = request.available, self.settled_look(request.earlier)
        named = request.features or tuple(request.earlier.get("features", ()))
        moving = [name for name in named if name in available and available[name].recipe["encoder"] == "motion"]
        whole = clip_features(
            available, next((name for name in named if name not in moving), request.spec("clip").name)
        )
        preferred = moving[0] if moving else request.spec("motion").name
        wanted = look == "motion" or (look is None and (moving or not request.features))
        motion = motion_features(available, whole, preferred) if wanted else None
        if look == "motion" and not motion:
            raise UsageError(f"trace.look=motion needs motion features by the CLIP that made '{whole}'; extract them")
        if not motion and not self.look:
            how = "--replace" if request.earlier else "--encoder clip --encoder motion --replace"
            note_once(
                "These scores read whole pictures only, which miss most crashes and falls; "
                f"`framesift run SOURCE --out OUT {how}` also reads the place that moves"
            )
        return (whole,), motion


def _check_bank(file: Location, settings: TraceSettings, tailorings: Tailorings) -> None:
    require_both_sides(traces := read_bank(file), file)
    tailorings.refuse_unknown_kinds([kind for side, kind in groups(traces, ["side", "kind"]) if side == "anomalous"])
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

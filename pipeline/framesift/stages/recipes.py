"""Settle which feature sets a job needs, and the recipe of each."""

from framesift.console import note_once
from framesift.encoders import EncoderSpec
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import UsageError
from framesift.files import locate
from framesift.job import Job
from framesift.stages.score import settled
from framesift.store import Store
from framesift.store.models import StoredModel
from framesift.store.recipes import Recipe, Record

_CHOICE_OF_CLIP = {"model", "pretrained", "weights", "batch_size"}


def recipes_of(store: Store, job: Job, thin: bool = False) -> dict[str, FeatureRecipe]:
    """The feature sets that a job asks for, by name. With `thin`, a thinned `clip` will do."""
    recipes: dict[str, FeatureRecipe] = {}
    for encoder in sorted(job.encoders, key=lambda encoder: encoder == "motion"):
        spec = job.spec(encoder)
        if (name := spec.name or encoder) in recipes:
            raise UsageError(f"two encoders would write the features '{name}'")
        if spec.notice:
            note_once(spec.notice)
        if encoder == "motion" and (
            clip := recipes.get(job.clip.name or "clip")
        ):  # Both must match the same sentences.
            spec = spec.parse(_choice_of_clip(clip.values() | clip.paths()) | spec.explicit())
        recipes[name] = _recipe(store.features(name).record(), job, encoder, spec, thin and encoder == "clip")
    return recipes


def _recipe(record: Record | None, job: Job, encoder: str, spec: EncoderSpec, thin: bool) -> FeatureRecipe:
    """A stored set's recipe stands wherever the user gave no value, so it clashes only with what they did give."""
    if record and (thin or "thinned" not in record.recipe):
        recipe = FeatureRecipe.settle(encoder, spec, job.snippets(), record.recipe | record.paths)
        recipe = recipe.thin() if "thinned" in record.recipe else recipe
        if record.recipe == recipe.values() or not job.replace:
            return recipe
    # A replacement starts from the defaults, but the full set in place of a thinned one is by the same CLIP.
    kept = _choice_of_clip(record.recipe | record.paths) if record and "thinned" in record.recipe else {}
    recipe = FeatureRecipe.settle(encoder, spec, job.snippets(), kept)
    return recipe.thin() if thin else recipe


def _choice_of_clip(values: Recipe) -> Recipe:
    return {key: value for key, value in values.items() if key in _CHOICE_OF_CLIP}


def extracted_features(store: Store, job: Job) -> dict[str, FeatureRecipe]:
    """What `extract` makes: the encoders that were asked for, or else what a default `run` would."""
    is_default = not (job.asked_encoders or job.model or job.train) and job.scorer == "trace"
    return needed_features(store, [job]) if is_default else recipes_of(store, job)


def needed_features(store: Store, jobs: list[Job]) -> dict[str, FeatureRecipe]:
    """The encoders that were asked for, and those that the scorers need."""
    needed: dict[str, FeatureRecipe] = {}
    for job in jobs:
        for name, recipe in _features_of(store, *settled(store, job)).items():
            if needed.setdefault(name, recipe).values() != recipe.values():
                raise UsageError(
                    f"the variants make the features '{name}' in two ways; set {recipe.encoder}.name in each"
                )
    return needed


def available_features(store: Store, recipes: dict[str, FeatureRecipe]) -> dict[str, Record]:
    """The stored sets, with those that these recipes are about to make."""
    return store.feature_records() | {name: Record(each.values(), each.paths()) for name, each in recipes.items()}


def _features_of(store: Store, job: Job, scores: Record | None) -> dict[str, FeatureRecipe]:
    asked = list(job.asked_encoders)
    if not job.model or job.train:
        implied = job.scorer_settings().encoders(asked, job.train)
        if job.scorer != "trace" or job.train:
            return recipes_of(store, job.changed({"encoders": asked + implied}))
        # A job that names CLIP, or says how to sample it, means the full set.
        as_given = "clip" in asked or bool(job.snippets().explicit() or job.clip.explicit().keys() - _CHOICE_OF_CLIP)
        look = job.trace.settled_look(scores.recipe if scores else {})
        has_motion = bool(store.features(job.motion.name or "motion").record()) and not job.clip.name
        moves = look == "motion" or (look is None and (has_motion or not (as_given or job.features)))
        thin = not as_given and (moves or "thinned" in (store.features("clip").record() or Record({})).recipe)
        return recipes_of(store, job.changed({"encoders": asked + implied + ["motion"] * moves}), thin)
    recipes, records = {}, store.feature_records()
    for wanted in StoredModel(locate(job.model)).card().features:
        if "imported_as" in wanted["recipe"]:
            raise UsageError(
                f"the model learned on the imported features '{wanted['name']}', which cannot be made from video"
            )
        encoder = wanted["recipe"]["encoder"]
        equal = [name for name, record in records.items() if record.recipe == wanted["recipe"]]
        name = job.spec(encoder).name or (equal[0] if equal else wanted["name"])
        recipes[name] = FeatureRecipe.stored(
            wanted["recipe"], records[name].paths if name in equal else wanted["paths"], job.spec(encoder)
        )
        given = job.spec(encoder).explicit() | job.explicit()
        if clash := next(
            (key for key, value in recipes[name].values().items() if given.get(key, value) != value), None
        ):
            raise UsageError(f"the model learned on {encoder} features with {clash}={wanted['recipe'][clash]}")
    others = [encoder for encoder in asked if all(recipe.encoder != encoder for recipe in recipes.values())]
    return recipes | (recipes_of(store, job.changed({"encoders": others})) if others else {})

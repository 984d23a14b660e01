"""Settle which feature sets a job needs, and the recipe of each."""

from framesift.console import note
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import UsageError
from framesift.files import locate
from framesift.job import Job
from framesift.stages.score import settled
from framesift.store import Store
from framesift.store.models import StoredModel


def recipes_of(store: Store, job: Job) -> dict[str, FeatureRecipe]:
    """The feature sets that a job asks for, by name. A stored set clashes only with settings that the user gave."""
    recipes = {}
    for encoder in job.encoders:
        spec = job.spec(encoder)
        if (name := spec.name or encoder) in recipes:
            raise UsageError(f"two encoders would write the features '{name}'")
        if spec.notice:
            note(spec.notice)
        record = store.features(name).record()
        recipes[name] = FeatureRecipe.settle(
            encoder, spec, job.snippets(), record.recipe | record.paths if record else {}
        )
        if job.replace and record and record.recipe != recipes[name].values():
            recipes[name] = FeatureRecipe.settle(encoder, spec, job.snippets(), {})
    return recipes


def needed_features(store: Store, jobs: list[Job]) -> dict[str, FeatureRecipe]:
    """The encoders that were asked for, and those that the scorers need."""
    needed: dict[str, FeatureRecipe] = {}
    for job in jobs:
        for name, recipe in _features_of(store, settled(store, job)[0]).items():
            if needed.setdefault(name, recipe).values() != recipe.values():
                raise UsageError(
                    f"the variants make the features '{name}' in two ways; set {recipe.encoder}.name in each"
                )
    return needed


def _features_of(store: Store, job: Job) -> dict[str, FeatureRecipe]:
    asked = list(job.asked_encoders)
    if not job.model or job.train:
        implied = job.scorer_settings().encoders(asked, job.train)
        return recipes_of(store, job.changed({"encoders": asked + implied}))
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

"""Train TRM/ESM and the linear model on video-level labels, and TRACE's fusion on none."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from framesift.console import Brief, counted, note, note_once, some
from framesift.errors import UsageError
from framesift.files import locate
from framesift.hashing import digest
from framesift.job import Job
from framesift.runtime.resources import Demand
from framesift.runtime.runner import Runner
from framesift.scorers.feature_choice import clip_features, made_by, require
from framesift.scorers.trainer import Lesson, train_models
from framesift.scorers.training_set import choose_videos, open_sets
from framesift.store import Store
from framesift.store.models import Kind, ModelCard, StoredModel

_KINDS: dict[str, Kind] = {"trm": "trm", "linear": "linear", "trace": "fusion"}
_CORE_SECONDS_PER_MODEL = 100


@dataclass(frozen=True, repr=False)
class Training(Brief):
    """What `train` did."""

    model: str
    videos: int
    missing: list[str]  # They are listed for training, but have no features.
    models: list[str]  # A sweep has several, and the fields above describe the first.


def with_model_paths(store: Store, jobs: Sequence[Job]) -> list[Job]:
    """Variants that would train different models into one folder each get a folder of their name inside it."""
    lessons = defaultdict(set)
    for job in (job for job in jobs if job.train):
        lessons[job.model].add(repr([getattr(job, _kind(job)).explicit(), job.scorer, job.features, job.train_split]))

    def path(job: Job) -> str:
        is_shared = job.model and len(lessons[job.model]) == 1
        return str(job.model) if is_shared else f"{job.model or store.root / 'models'}/{job.name or job.scorer}"

    return [job.changed({"model": path(job)}) if job.train else job for job in jobs]


def train(store: Store, jobs: Sequence[Job], runner: Runner) -> Training:
    """Train each job's model, unless its folder holds it already."""
    planned = {str(job.model): (job, *_plan(store, job)) for job in jobs}
    lessons = {path: lesson for path, (_, lesson, _) in planned.items() if not lesson.model.holds(lesson.card)}
    for job, lesson, missing in (planned[path] for path in lessons):
        lesson.model.claim(lesson.card, job.replace)
        if missing:
            note_once(f"Training without {counted(len(missing), 'listed video')} that lack features: {some(missing)}")
    if lessons:
        is_heavy = any(lesson.card.kind != "linear" for lesson in lessons.values())
        demand = Demand(_CORE_SECONDS_PER_MODEL * (len(lessons) - 1) * is_heavy, is_heavy, [store.marker.uri])
        with runner.pool(demand) as pool:
            work = [[lesson] for lesson in lessons.values()]
            for _, ((path, trained),) in pool.map(lambda slot: partial(train_models, store, slot), work):
                lessons[path].model.save(lessons[path].card, trained)
                if len(lessons) > 1:
                    note(f"Trained {path}")
    _, first, missing = next(iter(planned.values()))
    return Training(first.model.folder.uri, len(first.videos), missing, list(planned))


def _kind(job: Job) -> Kind:
    if job.scorer not in _KINDS:
        raise UsageError(f"the {job.scorer} scorer has no model to train")
    return _KINDS[job.scorer]


def _plan(store: Store, job: Job) -> tuple[Lesson, list[str]]:
    kind, records = _kind(job), store.feature_records()
    model, names = StoredModel(locate(str(job.model)).guarded_by(store.root.guard)), _feature_names(job, kind, store)
    everything = rows = list(store.videos.all().values())
    for name in names:
        store.features(name).refuse_thinned()
        rows = store.features(name).held(rows)
    videos, missing = choose_videos(job.train_split, job.split, kind != "fusion", rows, everything)
    with ExitStack() as stack:
        sets = open_sets(store, names, videos[0][0], stack)
    features = [
        {"name": name, "recipe": records[name].recipe, "paths": records[name].paths, "width": each.width}
        for name, each in zip(names, sets, strict=True)
    ]
    labelled = [(row.fingerprint, label) for row, label in videos]
    # As with a stored set, a stored model's settings stand wherever the user gave none.
    earlier = None if job.replace else model.card_if_any()
    settings = getattr(job, kind).over(earlier.settings if earlier and earlier.kind == kind else {})
    training_set = digest([labelled, [records[name].identity() for name in names]])
    card = ModelCard(kind, settings.model_dump(mode="json"), features, training_set)
    sample_bytes, sampled = 0, card.settings.get("max_snippets", 0)
    for name, each in zip(names, sets, strict=True):
        sizes = store.features(name).sizes(row for row, _ in videos)
        sample_bytes += sum(min(size, sampled * each.snippet_bytes) for size in sizes)
    return Lesson(model, card, videos, sample_bytes), missing


def _feature_names(job: Job, kind: str, store: Store) -> Sequence[str]:
    records = store.feature_records()
    if kind == "fusion":
        clip, motion = (*job.features, None, None)[:2]
        names = (
            clip_features(records, clip or job.clip.name),
            made_by("timesformer", records, motion or job.timesformer.name),
        )
        if records[names[1]].recipe["encoder"] != "timesformer":
            raise UsageError(f"fusion needs TimeSformer's tokens, which '{names[1]}' lacks")
        return names
    if not job.features and len(records) != 1:
        raise UsageError(f"name the features to train on with --features; OUT has {', '.join(records) or 'none'}")
    for name in job.features:
        require(records, name)
    return job.features or list(records)

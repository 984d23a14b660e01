"""What `import framesift` offers. Each command of the same name is a thin call into one of these.

Keyword arguments are job settings (docs/settings.md), such as `encoders=["i3d"], i3d={"crops": 10}`. They are laid
over the job file that `job` names. Failures raise FramesiftError; a video that fails is part of the result instead.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from framesift.console import note
from framesift.errors import UsageError
from framesift.job import Job
from framesift.reporting.archive import write_report
from framesift.stages import (
    banks,
    calibration,
    evaluating,
    exporting,
    extracting,
    importing,
    running,
    scoring,
    training,
    upkeep,
)
from framesift.stages.cluster import Cluster
from framesift.stages.troubles import mark_reported
from framesift.storage import locate
from framesift.store import Store

if TYPE_CHECKING:
    from framesift.stages.searching import Hit

Place = str | os.PathLike[str]
Sources = Place | Sequence[Place]


def run(sources: Sources = (), out: Place | None = None, *, job: Place | None = None, **settings: Any) -> running.Run:
    """Extract, score, evaluate (given annotations) and report. A rerun does only what is missing."""
    chosen = _job(job, settings, sources=sources, out=out)
    with _writing(chosen, create=bool(chosen.sources)) as (store, cluster):
        result = running.run(store, chosen, cluster)
        mark_reported(store, result.troubles)
        return result


def extract(
    sources: Sources = (),
    out: Place | None = None,
    *,
    job: Place | None = None,
    name: str | None = None,
    **settings: Any,
) -> extracting.Extraction:
    """Write features. `name` names the feature set of a single encoder."""
    chosen = _job(job, settings, sources=sources, out=out)
    if not chosen.sources:
        raise UsageError("name at least one SOURCE: a video, folder, zip, tar or list file")
    if name and len(chosen.encoders) > 1:
        raise UsageError("--name names one feature set; with several encoders, use --set clip.name=... and so on")
    chosen = chosen.changed({f"{chosen.encoders[0]}.name": name}) if name else chosen
    with _writing(chosen, create=True) as (store, cluster):
        found = extracting.find_videos(store, chosen)
        result = extracting.extract(store, chosen, cluster, found, extracting.recipes_of(store, chosen))
        mark_reported(store, result.troubles)
        return result


def score(out: Place | None = None, *, job: Place | None = None, **settings: Any) -> scoring.Scoring:
    """Write scores and events from stored features."""
    chosen = _job(job, settings, out=out)
    with _writing(chosen) as (store, cluster):
        return scoring.score(store, cluster, scoring.plan_scores(store, chosen.expand(), store.feature_records()))


def evaluate(
    out: Place | None = None, annotations: Place | None = None, *, job: Place | None = None, **settings: Any
) -> evaluating.Evaluation:
    """Write the metrics of the score set `name`, or of all of them with their comparison."""
    chosen = _job(job, settings, out=out, annotations=annotations)
    store, truth = _store(chosen), evaluating.load_truth(chosen)
    with Cluster(chosen.address, chosen.resources) as cluster:
        return evaluating.evaluate(store, chosen, cluster, truth, [each.name for each in chosen.expand() if each.name])


def train_trm(out: Place | None = None, *, job: Place | None = None, **settings: Any) -> training.Training:
    """Train TRM/ESM on `features`, with the labels of `train_split`, into `model`."""
    chosen = _job(job, settings, out=out)
    return training.train(_store(chosen), chosen, "trm")


def train_fusion(out: Place | None = None, *, job: Place | None = None, **settings: Any) -> training.Training:
    """Train TRACE's fusion of CLIP and TimeSformer features, with no labels, into `model`."""
    chosen = _job(job, settings, out=out)
    return training.train(_store(chosen), chosen, "fusion")


def import_features(source: Place, out: Place, name: str, **options: Any) -> int:
    """Import .npy features, and return the number of videos. Options: frames_per_row, frame_counts, replace."""
    return _import(source, out, options | {"kind": "features", "name": name})


def import_scores(source: Place, out: Place, name: str, **options: Any) -> int:
    """Import .npy scores. The options are those of `import_features`, and `mapping`."""
    return _import(source, out, options | {"kind": "scores", "name": name})


def export(
    out: Place | None, layout: exporting.Layout, to: Place, *, job: Place | None = None, **settings: Any
) -> exporting.Export:
    """Write the set `features` as .npy files and lists."""
    chosen = _job(job, settings, out=out)
    return exporting.export(_store(chosen), chosen, layout, os.fspath(to))


def report(out: Place | None = None, *, job: Place | None = None, **settings: Any) -> str:
    """Write the report on the score set `name`, and return where its page is."""
    chosen = _job(job, settings, out=out)
    with _writing(chosen) as (store, _):
        names = [each.name for each in store.score_sets()]
        name = chosen.name or (names[0] if names and chosen.scorer not in names else chosen.scorer)
        if name not in names:
            raise UsageError(f"there are no scores '{name}'; OUT has {', '.join(names) or 'none'}")
        write_report(store, name, chosen.report)
        return f"{store.root}/report/index.html"


def search(
    out: Place,
    text: str = "",
    *,
    image: Place | None = None,
    limit: int = 20,
    page: Place | None = None,
    **settings: Any,
) -> "list[Hit]":
    """The moments most like a sentence or an example picture, best first. `page` is an HTML file to show them in."""
    from framesift.stages.searching import Searcher  # imports torch

    if text and image:
        raise UsageError("search by a sentence or by a picture, not by both")
    chosen = _job(None, settings, out=out)
    searcher = Searcher(_store(chosen), chosen)
    hits = searcher.by_picture(os.fspath(image), limit) if image else searcher.by_text(text, limit)
    if page:
        searcher.write_page(locate(image).name if image else text, hits, os.fspath(page))
    return hits


def calibrate(
    sources: Sources, out: Place | None = None, events_per_hour: float = 1, *, job: Place | None = None, **settings: Any
) -> calibration.Calibration:
    """The `trace.bias` at which normal footage raises at most this many events an hour."""
    chosen = _job(job, settings, sources=sources, out=out)
    if not 0 <= events_per_hour <= 3600 or not chosen.sources:
        raise UsageError("calibrating needs normal footage, and a rate from 0 to 3600 events an hour")
    with _writing(chosen, create=True) as (store, cluster):
        result = calibration.calibrate(store, chosen, cluster, events_per_hour)
    if result.hours * events_per_hour < 3:
        note(f"{result.hours:.2f} h is too little footage to measure that rate, so expect more events on other footage")
    return result


def build_bank(
    files: Sequence[Place], to: Place, *, built_in: bool = False, merge_cosine: float = 0.98, **settings: Any
) -> int:
    """Join sentence files into a bank of at most `trace.bank_size` sentences, and return its size."""
    return banks.build_bank(
        _job(None, settings), [os.fspath(file) for file in files], os.fspath(to), built_in, merge_cosine
    )


def generate_bank(
    to: Place, endpoint: str, language_model: str, *, places: int = 70, per_side: int = 6, replace: bool = False
) -> int:
    """Have an OpenAI-compatible endpoint write a bank. FRAMESIFT_LLM_API_KEY holds its key, if it needs one."""
    return banks.generate_bank(Job(replace=replace), os.fspath(to), endpoint, language_model, places, per_side)


def status(out: Place) -> upkeep.Status:
    """What is done, pending and failed, also while a job runs."""
    return upkeep.status(Store.open(os.fspath(out)))


def prune(out: Place, *, delete: bool = False) -> list[str]:
    """The videos whose footage has gone. Their results are removed only with `delete`."""
    with Store.open(os.fspath(out)).writing() as store:
        return upkeep.prune(store, delete)


def sample(folder: Place) -> list[Path]:
    """Draw two short videos to try things on."""
    from framesift.sample_footage import write_sample

    return write_sample(Path(folder))


def _job(file: Place | None, settings: dict[str, Any], **arguments: Any) -> Job:
    return Job.load(file, {key: value for key, value in arguments.items() if value}, settings)


def _store(job: Job, create: bool = False) -> Store:
    if not job.out:
        raise UsageError("name the folder for the results with --out, or with `out` in the job file")
    return Store.open(job.out, create)


@contextmanager
def _writing(job: Job, create: bool = False) -> Iterator[tuple[Store, Cluster]]:
    with _store(job, create).writing() as store, Cluster(job.address, job.resources) as cluster:
        yield store, cluster


def _import(source: Place, out: Place, options: dict[str, Any]) -> int:
    settings = importing.ImportSettings.parse(options)
    with Store.open(os.fspath(out), create=True).writing() as store:
        return importing.import_arrays(store, os.fspath(source), settings)

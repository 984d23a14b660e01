"""What `import framesift` offers. Each command of the same name is a thin call into one of these.

Keyword arguments are job settings (`Options`, and docs/settings.md), such as `encoders=["i3d"], i3d={"crops": 10}`.
They are laid over the job file that `job` names. `out` is the folder or s3:// prefix of the results. Failures raise
FramesiftError; a video that fails is part of the result instead.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack
from zoneinfo import ZoneInfo

from framesift.console import note_once
from framesift.errors import UsageError
from framesift.exchange import exporting, importing
from framesift.exchange.settings import ImportSettings
from framesift.extraction.summary import Extraction
from framesift.files import locate
from framesift.job import Job
from framesift.options import Options, Place
from framesift.reporting.report import write_report
from framesift.results import Results
from framesift.reviewing.desk import Desk
from framesift.reviewing.incidents import Incident
from framesift.reviewing.scope import Cameras, Scope, Time
from framesift.runtime.platforms import require_supported
from framesift.runtime.runner import Runner
from framesift.scorers.trace import bank_making
from framesift.scorers.trace.embedding import Embedder, text_model
from framesift.settings import listed
from framesift.stages import calibrate as calibrating
from framesift.stages import dry_run as rehearsing
from framesift.stages import erase as erasing
from framesift.stages import evaluate as evaluating
from framesift.stages import extract as extracting
from framesift.stages import recipes
from framesift.stages import review as listing
from framesift.stages import run as running
from framesift.stages import score as scoring
from framesift.stages import status as surveying
from framesift.stages import train as training
from framesift.store import Store
from framesift.store.placing import place_videos

if TYPE_CHECKING:
    from framesift.searching.searcher import Hit, Searcher
    from framesift.serving import ReviewServer

Sources = Place | Sequence[Place]


def run(
    sources: Sources = (),
    out: Place | None = None,
    *,
    annotations: Place | None = None,
    since: Time = None,
    until: Time = None,
    limit: int | None = None,
    job: Place | None = None,
    **settings: Unpack[Options],
) -> running.Run:
    """Extract, score, evaluate and report. A rerun does only what is missing.

    Args:
        sources: Videos, folders, archives or list files. With none, the stored features are scored.
        out: Where the results go.
        annotations: Where the anomalies are. With them, the scores are evaluated.
        since: Read only footage from this time on, by the times in the paths.
        until: Likewise. A date alone includes that day.
        limit: Read only this many videos, the first by name.
        job: A YAML file of settings.
    """
    chosen = _job(
        job, settings, sources=sources, out=out, annotations=annotations, since=since, until=until, limit=limit
    )
    with _writing(chosen, create=bool(chosen.sources or chosen.imports)) as (store, runner):
        result = running.run(store, chosen, runner)
        store.troubles.mark_reported(result.troubles)
        return result


def extract(
    sources: Sources = (),
    out: Place | None = None,
    *,
    since: Time = None,
    until: Time = None,
    limit: int | None = None,
    job: Place | None = None,
    **settings: Unpack[Options],
) -> Extraction:
    """Write features. The arguments are those of `run`, but the setting `name` names a single encoder's set."""
    name = settings.pop("name", None)
    chosen = _extracting(_job(job, settings, sources=sources, out=out, since=since, until=until, limit=limit), name)
    with _writing(chosen, create=True) as (store, runner):
        found = extracting.find_videos(store, chosen)
        result = extracting.extract(store, chosen, runner, found, recipes.extracted_features(store, chosen))
        store.troubles.mark_reported(result.troubles)
        return result


def dry_run(
    sources: Sources = (),
    out: Place | None = None,
    *,
    only_extract: bool = False,
    since: Time = None,
    until: Time = None,
    limit: int | None = None,
    job: Place | None = None,
    **settings: Unpack[Options],
) -> rehearsing.DryRun:
    """What `run`, or `extract`, would do with these arguments. Nothing is written to `out`."""
    require_supported()
    name = settings.pop("name", None) if only_extract else None
    chosen = _job(job, settings, sources=sources, out=out, since=since, until=until, limit=limit)
    return rehearsing.dry_run(_out(chosen), _extracting(chosen, name) if only_extract else chosen, only_extract)


def watch(
    sources: Sources = (),
    out: Place | None = None,
    *,
    on_incident: Callable[[Incident, bool], None],
    stop: threading.Event | None = None,
    job: Place | None = None,
    **settings: Unpack[Options],
) -> None:
    """Follow folders, s3:// prefixes and rtsp:// or http:// streams, until `stop` is set.

    Args:
        sources: What to follow. `NAME=URL` names a stream's camera.
        out: Where the results go.
        on_incident: It is given each new incident, and whether that is provisional, also from other threads.
        stop: Setting it ends the watch after the files in hand.
        job: A YAML file of settings.
    """
    if not (chosen := _job(job, settings, sources=sources, out=out)).sources:
        raise UsageError("name at least one SOURCE: a folder, an s3:// prefix, or a stream's URL")
    require_supported()
    note_once.cache_clear()
    from framesift.stages.watch import watch as follow  # This imports torch.

    follow(_store(chosen, create=True), chosen, on_incident, stop or threading.Event())


def score(out: Place | None = None, *, job: Place | None = None, **settings: Unpack[Options]) -> scoring.Scoring:
    """Write scores and events from the features in `out`."""
    if settings.get("split"):
        raise UsageError("score takes no split, since it scores every video; give the split to evaluate")
    chosen = _job(job, settings, out=out)
    with _writing(chosen) as (store, runner):
        return scoring.score(store, runner, scoring.plan_scores(store, chosen.expand(), store.feature_records()))


def evaluate(
    out: Place | None = None, annotations: Place | None = None, *, job: Place | None = None, **settings: Unpack[Options]
) -> evaluating.Evaluation:
    """Write the metrics of the score set `name`, or of all of them with their comparison.

    Args:
        out: The results to measure.
        annotations: Where the anomalies are: a text file, a CSV, or a folder or zip of .npy masks. By default the
            marks serve.
        job: A YAML file of settings.
    """
    chosen = _job(job, settings, out=out, annotations=annotations)
    truth = evaluating.load_truth(store := _store(chosen), chosen)
    with Runner(chosen.runner, chosen.address, chosen.resources) as runner:
        return evaluating.evaluate(store, chosen, runner, truth, [each.name for each in chosen.expand() if each.name])


def train_trm(out: Place | None = None, *, job: Place | None = None, **settings: Unpack[Options]) -> training.Training:
    """Train TRM/ESM on `features`, with the labels of `train_split`, into `model`. A sweep trains several."""
    return _train(_job(job, settings, out=out), "trm")


def train_linear(
    out: Place | None = None, *, job: Place | None = None, **settings: Unpack[Options]
) -> training.Training:
    """Train the baseline, logistic regression on each video's mean, as `train_trm` does its model."""
    return _train(_job(job, settings, out=out), "linear")


def train_fusion(
    out: Place | None = None, *, job: Place | None = None, **settings: Unpack[Options]
) -> training.Training:
    """Train TRACE's fusion of CLIP and TimeSformer features, with no labels, into `model`."""
    return _train(_job(job, settings, out=out), "trace")


def import_features(
    source: Place,
    out: Place,
    name: str,
    *,
    frames_per_row: int = 16,
    frame_counts: Place | None = None,
    replace: bool = False,
) -> int:
    """Import features, and return the number of videos.

    Args:
        source: A folder or archive of .npy files.
        out: Where the results go.
        name: The new set's name.
        frames_per_row: The frames that each row covers.
        frame_counts: A file of lines that start `name count`. Those videos' rows are equal shares of their frames.
        replace: Discard what is stored under this name.
    """
    options = {"frames_per_row": frames_per_row, "frame_counts": frame_counts, "replace": replace}
    return _import(source, out, options | {"kind": "features", "name": name})


def import_scores(
    source: Place,
    out: Place,
    name: str,
    *,
    frames_per_row: int = 16,
    frame_counts: Place | None = None,
    mapping: Literal["sigmoid", "minmax", "clip"] | None = None,
    missing: Literal["start", "end"] | None = None,
    replace: bool = False,
) -> int:
    """Import scores, as `import_features` does features.

    `mapping` brings scores outside 0 to 1 into that range. `missing` is the end of each video that has no scores.
    """
    options = {"frames_per_row": frames_per_row, "frame_counts": frame_counts, "replace": replace}
    return _import(source, out, options | {"kind": "scores", "name": name, "mapping": mapping, "missing": missing})


def export(
    out: Place | None,
    layout: exporting.Layout,
    to: Place,
    *,
    annotations: Place | None = None,
    job: Place | None = None,
    **settings: Unpack[Options],
) -> exporting.Export:
    """Write the set `features` as .npy files and lists.

    Args:
        out: The results to read.
        layout: The code base that will read the files.
        to: The folder to write. Unless `replace` is set, it must be empty.
        annotations: With `split`, these give gt.npy.
        job: A YAML file of settings.
    """
    chosen = _job(job, settings, out=out, annotations=annotations)
    request = exporting.ExportRequest(
        chosen.features, chosen.split, chosen.train_split, chosen.annotations, chosen.evaluation, chosen.replace
    )
    return exporting.export(_store(chosen), request, layout, os.fspath(to))


def report(
    out: Place | None = None,
    *,
    camera: Cameras = None,
    since: Time = None,
    until: Time = None,
    job: Place | None = None,
    **settings: Unpack[Options],
) -> str:
    """Write the report on the score set `name`, and return where its page is. The filters are those of `events`."""
    chosen = _job(job, settings, out=out)
    with _writing(chosen) as (store, _):
        name, scope = store.score_name(chosen.name, chosen.scorer), Scope.parse(camera, since, until, store.zone())
        place_videos(store)
        store.events(name).read(update_index=True)
        write_report(Desk(store, name), chosen.report, scope)
        return f"{store.report}/index.html"


def events(
    out: Place,
    *,
    camera: Cameras = None,
    kind: str | Sequence[str] | None = None,
    since: Time = None,
    until: Time = None,
    new: bool = False,
    **settings: Unpack[Options],
) -> listing.Incidents:
    """The incidents of the score set `name`: the unmarked ones first, the most promising at the top.

    Args:
        out: The results to read.
        camera: One camera, or several.
        kind: One kind of incident or group of them, or several.
        since: A date, or a date and time. Without an offset it is in the results' time zone.
        until: Likewise. A date alone includes that day.
        new: Only the unmarked ones.
    """
    desk = _desk(_job(None, settings, out=out))
    kinds = (kind,) if isinstance(kind, str) else tuple(kind or ())
    return listing.list_incidents(desk, Scope.parse(camera, since, until, desk.zone), kinds, new)


def mark(
    out: Place,
    id: str,
    mark: Literal["confirmed", "dismissed", "unmarked"],
    *,
    note: str | None = None,
    **settings: Unpack[Options],
) -> Incident:
    """Record a verdict on the incident `id`, also while a job runs. With no `note`, the one that it has stays."""
    return _desk(_job(None, settings, out=out)).mark(id, mark, note)


def clip(out: Place, id: str, to: Place, **settings: Unpack[Options]) -> str:
    """Write the incident `id`, with a few seconds on either side, as the MP4 file `to`. Return where it is."""
    chosen = _job(None, settings, out=out)
    return listing.write_clip(_desk(chosen), id, os.fspath(to), chosen.replace)


def review(out: Place, port: int = 0, **settings: Unpack[Options]) -> "ReviewServer":
    """Start serving the review page on loopback, at a free port unless one is given. Open its `url`, and `close` it."""
    from framesift.serving import ReviewServer

    chosen = _job(None, settings, out=out)
    return ReviewServer(partial(_desk, chosen), partial(_searcher, chosen), port)


def search(
    out: Place,
    text: str = "",
    *,
    image: Place | None = None,
    limit: int = 20,
    page: Place | None = None,
    camera: Cameras = None,
    since: Time = None,
    until: Time = None,
    **settings: Unpack[Options],
) -> "list[Hit]":
    """The moments most like a sentence or a picture, best first. The filters are those of `events`.

    Args:
        out: The results to search.
        text: What to look for.
        image: An example picture, in place of the text.
        limit: How many moments.
        page: An HTML file to show them in.
    """
    if text and image:
        raise UsageError("search by a sentence or by a picture, not by both")
    chosen = _job(None, settings, out=out)
    scope, searcher = Scope.parse(camera, since, until, _zone(chosen)), _searcher(chosen)
    hits = searcher.by_picture(os.fspath(image), limit, scope) if image else searcher.by_text(text, limit, scope)
    if page:
        searcher.write_page(locate(image).name if image else text, hits, os.fspath(page))
    return hits


def calibrate(
    sources: Sources,
    out: Place | None = None,
    events_per_hour: float = 1,
    *,
    job: Place | None = None,
    **settings: Unpack[Options],
) -> calibrating.Calibration:
    """Learn each camera's ordinary footage from `sources`, so that later runs raise about `events_per_hour` on it."""
    chosen = _job(job, settings, sources=sources, out=out)
    if not 0 <= events_per_hour <= 3600 or not chosen.sources:
        raise UsageError("calibrating needs normal footage, and a rate from 0 to 3600 events an hour")
    with _writing(chosen, create=True) as (store, runner):
        return calibrating.calibrate(store, chosen, runner, events_per_hour)


def build_bank(
    files: Sequence[Place],
    to: Place,
    *,
    built_in: bool = False,
    merge_cosine: float = 0.98,
    **settings: Unpack[Options],
) -> int:
    """Join sentence files into a bank of at most `trace.bank_size` sentences, and return its size.

    Args:
        files: CSV or text files of sentences.
        to: The CSV to write.
        built_in: Add the built-in bank.
        merge_cosine: Sentences more alike than this merge.
    """
    chosen = _job(None, settings)
    require_supported()
    target = bank_making.new_file(os.fspath(to), chosen.replace)
    embedder = Embedder(text_model(chosen.clip), chosen.trace, chosen.resources.gpus)
    return bank_making.build_bank(embedder, [os.fspath(file) for file in files], target, built_in, merge_cosine)


def generate_bank(
    to: Place, endpoint: str, language_model: str, *, places: int = 70, per_side: int = 6, replace: bool = False
) -> int:
    """Have a language model write a bank, and return its size.

    Args:
        to: The CSV to write.
        endpoint: An OpenAI-compatible URL. FRAMESIFT_LLM_API_KEY holds its key, if it needs one.
        language_model: The model's name there.
        places: How many settings.
        per_side: The sentences for each setting and side.
        replace: Overwrite the file.
    """
    target = bank_making.new_file(os.fspath(to), replace)
    return bank_making.generate_bank(target, endpoint, language_model, places, per_side)


def open(out: Place) -> Results:
    """Read-only access to the videos, features, scores and events in `out`."""
    return Results(Store.open(os.fspath(out)))


def status(out: Place) -> surveying.Status:
    """What is done, pending and failed in `out`, also while a job runs."""
    return surveying.status(Store.open(os.fspath(out)))


def prune(out: Place, *, delete: bool = False) -> list[str]:
    """The videos in `out` whose footage has gone. Their results are removed only with `delete`."""
    with _erasing(out, delete) as store:
        return erasing.prune(store, delete)


def forget(out: Place, videos: Sources, *, delete: bool = False) -> list[erasing.Holdings]:
    """What `out` holds of these videos. With `delete` it goes, and later runs leave that footage out."""
    with _erasing(out, delete) as store:
        return erasing.forget(store, listed(videos), delete)


def sample(folder: Place) -> list[Path]:
    """Draw two short videos in `folder`, to try things on."""
    from framesift.sample_footage import write_sample

    return write_sample(Path(folder))


def _job(file: Place | None, settings: Mapping[str, Any], **arguments: Any) -> Job:
    return Job.load(file, {key: value for key, value in arguments.items() if value or value == 0}, settings)


def _out(job: Job) -> str:
    if not job.out:
        raise UsageError("name the folder for the results with --out, or with `out` in the job file")
    return job.out


def _store(job: Job, create: bool = False) -> Store:
    return Store.open(_out(job), create)


def _extracting(job: Job, name: str | None) -> Job:
    if not job.sources:
        raise UsageError("name at least one SOURCE: a video, folder, zip, tar or list file")
    if name and len(job.encoders) > 1:
        raise UsageError("--name names one feature set; with several encoders, use --set clip.name=... and so on")
    return job.changed({f"{job.encoders[0]}.name": name}) if name else job


def _erasing(out: Place, delete: bool) -> AbstractContextManager[Store]:
    store = Store.open(os.fspath(out))
    return store.writing() if delete else nullcontext(store)


def _zone(job: Job) -> ZoneInfo:
    return ZoneInfo(job.timezone) if job.timezone else _store(job).zone()


def _desk(job: Job) -> Desk:
    store = _store(job)
    return Desk(store, store.score_name(job.name, job.scorer), _zone(job))


def _searcher(job: Job) -> "Searcher":
    require_supported()
    from framesift.searching.searcher import Searcher  # This imports torch.

    return Searcher(_store(job), job.clip, next(iter(job.features), None), job.resources.gpus, _zone(job))


@contextmanager
def _writing(job: Job, create: bool = False) -> Iterator[tuple[Store, Runner]]:
    runner = Runner(job.runner, job.address, job.resources)
    note_once.cache_clear()
    with _store(job, create).writing() as store, runner:
        store.remember_zone(job.timezone)
        store.remember_cameras(job.cameras)
        yield store, runner


def _train(job: Job, scorer: str) -> training.Training:
    if not job.model:
        raise UsageError("training needs --model PATH, the folder to write")
    store, variants = _store(job), job.changed({"scorer": scorer, "train": True}).expand()
    with Runner(job.runner, job.address, job.resources) as runner:
        return training.train(store, training.with_model_paths(store, variants), runner)


def _import(source: Place, out: Place, options: Mapping[str, Any]) -> int:
    settings = ImportSettings.parse(options)
    with Store.open(os.fspath(out), create=True).writing() as store:
        store.remember_zone(None)
        return importing.import_arrays(store, os.fspath(source), settings)

"""Learn each camera's ordinary footage, and find the bias at which it raises only as many events as a user can bear."""

from dataclasses import dataclass, field

from framesift.console import Brief, note
from framesift.errors import UsageError
from framesift.job import Job
from framesift.runtime.runner import Runner
from framesift.scorers.trace import calibration
from framesift.stages.extract import extract, find_videos
from framesift.stages.recipes import needed_features
from framesift.stages.score import plan_scores, score
from framesift.store import Store
from framesift.store.troubles import Trouble


@dataclass(frozen=True, repr=False)
class Calibration(Brief):
    """What `calibrate` found."""

    bias: float  # For `trace.bias`, on top of what each camera has learned.
    hours: float
    events: int  # In that footage, at that bias.
    cameras: dict[str, float] = field(default_factory=dict)  # The seconds of footage that each one learned from.
    troubles: list[Trouble] = field(default_factory=list)


def calibrate(store: Store, job: Job, runner: Runner, events_per_hour: float) -> Calibration:
    job = job.changed({"scorer": "trace"})
    found = find_videos(store, job)
    extraction = extract(store, job, runner, found, needed_features(store, [job]))
    uris = {source.uri for source in found.videos}
    ((name, plan),) = plan_scores(store, [job], store.feature_records()).items()
    given = [row for row in store.videos.all().values() if row.uri in uris]
    uris.update(f"{row.uri}#{track}" for row in given for track in row.lenses or ())
    rows = store.features(plan.features[0]).held(row for row in store.videos.all().values() if row.uri in uris)
    if not (hours := sum(row.seconds or 0 for row in rows) / 3600):
        raise UsageError("none of the footage could be scored, so there is nothing to calibrate on")
    cameras = calibration.learn_cameras(store, plan, rows, events_per_hour)
    score(store, runner, plan_scores(store, [job], store.feature_records()))
    bias, events = calibration.find_bias(store.scores(name), rows, int(events_per_hour * hours))
    if hours * events_per_hour < 3:
        note(f"{hours:.2f} h is too little footage to measure that rate, so expect more events at the bias below")
    return Calibration(bias, hours, events, cameras, extraction.troubles)

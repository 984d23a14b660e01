"""Follow archives and streams: a run's steps on each file as it settles, in turns between which others may write."""

import errno
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

import torch

from framesift.console import counted, file_kinds, note, without_progress
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import StorageError, UsageError
from framesift.extraction.choosing import choose
from framesift.extraction.networks import load_networks
from framesift.extraction.plan import sets_to_replace
from framesift.files import Location, locate
from framesift.files.growing import is_being_written
from framesift.job import Job
from framesift.reviewing.desk import Desk
from framesift.reviewing.incidents import Incident
from framesift.runtime.devices import local_device
from framesift.runtime.runner import Runner
from framesift.sources.discovery import Discovery, named_places, together
from framesift.sources.source import Source, is_stray
from framesift.stages.extract import extract
from framesift.stages.recipes import available_features, needed_features
from framesift.stages.review import findings
from framesift.stages.score import plan_scores, score, settled
from framesift.store import Store
from framesift.watching.backlog import Backlog, Unit
from framesift.watching.following import Follower
from framesift.watching.live import Live
from framesift.watching.preview import Models
from framesift.watching.segments import delete_old, start_of
from framesift.watching.streams import Stream

_LOOK_SECONDS = 0.25  # A job that waits for OUT finds it free in this time.
_RETRY_SECONDS = 60

Tell = Callable[[Incident, bool], None]  # It is given each incident, and whether that is provisional.


def watch(store: Store, job: Job, tell: Tell, stop: threading.Event) -> None:
    streams = [stream for source in job.sources if (stream := Stream.parse(source))]
    places = named_places([source for source in job.sources if not Stream.parse(source)])
    recordings = locate(job.watch.recordings) if job.watch.recordings else store.root / "recordings"
    _check(job, streams, places, recordings)
    with Live(streams, Path(recordings.uri), job.watch.segment_seconds) as live:
        recipes, models = _load(store, job)
        live.preview(store, models, lambda incident: tell(incident, True))
        is_ours, settle = Discovery(store.listings, store.unpacked, store.root.uri).is_ours, job.watch.settle_seconds
        recorded = [
            Follower(name, locate(folder), _LOOK_SECONDS, lambda path: not start_of(path), is_being_written)
            for name, folder in live.sources.items()
        ]
        followers = [Follower(*each, settle, lambda x: is_ours(x) or is_stray(x), lambda x: False) for each in places]
        read = (Source.from_json(row.source) for row in store.videos.all().values() if row.source)
        backlog = Backlog(followers + recorded, {(each.file, each.file_stamp) for each in read})
        note(f"Watching {counted(len(followers) + len(recorded), 'source')}")
        while not stop.is_set():
            live.check()
            _try_turn(store, job, recipes, backlog, tell, recorded)
            stop.wait(_LOOK_SECONDS)


def _check(job: Job, streams: list[Stream], places: list[tuple[str, Location]], recordings: Location) -> None:
    if job.address or job.runner == "ray" or job.train or job.replace or job.limit or len(job.expand()) > 1:
        raise UsageError(
            "watch makes one score set on this machine, so it takes no cluster, sweep, train, replace or limit"
        )
    if streams and recordings.remote:
        raise UsageError("streams are recorded on this machine; name a folder with --set watch.recordings=FOLDER")
    if len({each.name for each in streams}) < len(streams):
        raise UsageError("two streams have one name; give each its own, as in gate=rtsp://HOST/PATH")
    for _, place in places:
        if not (place.remote or os.path.exists(place.uri)):
            raise UsageError(f"{place}: no such file or folder")


def _load(store: Store, job: Job) -> tuple[dict[str, FeatureRecipe], Models]:
    """As long as the models are held, each turn finds the networks loaded."""
    with store.writing(takes_turns=True) as held:
        held.remember_zone(job.timezone)
        held.remember_cameras(job.cameras)
        sets_to_replace(held, recipes := needed_features(held, [job]), allowed=False)
        (plan,) = plan_scores(held, [job], available_features(held, recipes)).values()
        judge = plan.prepare()(device := local_device(job.resources.gpus))
    if unmade := [name for name in plan.features if name not in recipes]:
        raise UsageError(f"the scores read the features '{unmade[0]}', which this job does not make from video")
    read = {name: recipes[name] for name in (*plan.features, plan.optional) if name in recipes}
    return recipes, Models(read, load_networks(recipes, torch.device(device)), judge)


def _try_turn(
    store: Store, job: Job, recipes: dict[str, FeatureRecipe], backlog: Backlog, tell: Tell, recorded: list[Follower]
) -> None:
    """Storage that is away must not end the recordings, but a full disk does."""
    units: list[Unit] = []
    try:
        if units := backlog.next_turn():
            with store.writing(takes_turns=True) as held, without_progress():
                units = _turn(held, job, recipes, units, tell)
            _delete_old(store, job, recorded, backlog.waiting())
    except StorageError as error:
        if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        note(f"Trying again soon: {error}")
        time.sleep(1)
    finally:
        for unit in units:
            unit.follower.offer_again(unit.entries, _RETRY_SECONDS)


def _turn(store: Store, job: Job, recipes: dict[str, FeatureRecipe], units: list[Unit], tell: Tell) -> list[Unit]:
    """This gives the units that failed for a reason that may pass."""
    discovery = Discovery(store.listings, store.unpacked, store.root.uri)
    found = together(
        discovery.footage_in(
            each.name, each.place, [x for unit in units if unit.follower is each for x in unit.entries]
        )
        for each in dict.fromkeys(unit.follower for unit in units)
    )
    if (found := choose(store, job, found)).passed_over:
        note(f"Passed over {file_kinds(found.passed_over)}")
    for reason, count in found.left_out.items():
        note(f"Left out {counted(count, 'video')} {reason}")
    if not found.videos:
        return []
    with Runner("inline", None, job.resources) as runner:
        troubles = extract(store, job, runner, found, recipes).troubles
        scoring = score(store, runner, plan_scores(store, [job], available_features(store, recipes)))
    for trouble in (each for each in troubles + scoring.troubles if each.new):
        note(f"{trouble.video}: {trouble.cause} ({trouble.status})")
    store.troubles.mark_reported(troubles)
    if store.scores(name := scoring.names[0]).record():
        for incident in findings(Desk(store, name))["new_incidents"]:
            tell(incident, False)
    rows = store.videos.all() if troubles else {}
    passing = {Source.from_json(row.source).file for each in troubles if (row := rows[each.video]).retry and row.source}
    return [unit for unit in units if any(entry.uri in passing for entry in unit.entries)]


def _delete_old(store: Store, job: Job, recorded: list[Follower], waiting: set[str]) -> None:
    days, gigabytes = job.watch.keep_days, job.watch.keep_gigabytes
    if days or gigabytes:
        segments = [(each, entry) for each in recorded for entry in each.entries.values()]
        held = store.scores(str(settled(store, job)[0].name)).contents()
        scored = [
            (entry.uri, entry.size)
            for each, entry in segments
            if f"{each.name}/{entry.relative}" in held and not (entry.uri in waiting or each.is_waiting(entry))
        ]
        excess = sum(entry.size for _, entry in segments) - 1e9 * gigabytes if gigabytes else 0
        delete_old(scored, excess, time.time() - 86_400 * days if days else 0)

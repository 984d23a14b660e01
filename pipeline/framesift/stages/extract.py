"""Extract the features that the store lacks."""

from dataclasses import replace

from framesift.console import counted, file_kinds, note
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import UsageError
from framesift.extraction import plan
from framesift.extraction.choosing import FORGOTTEN, choose
from framesift.extraction.dispatch import Dispatch
from framesift.extraction.identity import identify, identify_lenses
from framesift.extraction.mending import picture_rates, to_mend
from framesift.extraction.summary import Extraction
from framesift.job import Job
from framesift.runtime.runner import Runner
from framesift.sources.discovery import Discovery
from framesift.sources.footage import Found
from framesift.store import Store
from framesift.store.placing import place_videos


def find_videos(store: Store, job: Job) -> Found:
    found = Discovery(store.listings, store.unpacked, store.root.uri).footage(job.sources)
    if not found.videos:
        others = f"; passed over {file_kinds(found.passed_over)}" if found.passed_over else ""
        raise UsageError(f"no videos in {', '.join(job.sources)}{others}")
    chosen = choose(store, job, found)
    left_out = [f"{counted(count, 'video')} {reason}" for reason, count in chosen.left_out.items()]
    if not (chosen.videos or FORGOTTEN in chosen.left_out):
        raise UsageError(f"no video is chosen: left out {', and '.join(left_out)}")
    for each in left_out:
        note(f"Left out {each}")
    return chosen


def extract(store: Store, job: Job, runner: Runner, found: Found, recipes: dict[str, FeatureRecipe]) -> Extraction:
    """Extract every video that has no features under these recipes yet."""
    replaced = plan.sets_to_replace(store, recipes, job.replace)
    rows = plan.stored_rows(store)
    files = identify(store, found.videos, rows)
    videos = files | identify_lenses(store, files, rows)
    for name in replaced:
        plan.refuse_losing(store.features(name), videos, rows)
        recipes[name].prove_loadable()
    plan.note_unknown_cameras(store, videos)
    store.note_passed_over(found.passed_over)
    summary, rates = (
        Extraction(passed_over=found.passed_over, left_out=found.left_out),
        picture_rates(videos, rows, job.frames_fps),
    )
    mended, unread = to_mend(store, videos, rows, rates, recipes.keys()), dict(videos)
    misread = {video: rows[video] for video in mended}
    while unread:  # Reading a file may bring further lenses to light.
        for group in plan.by_decoder(recipes):
            if tasks := plan.pending(store, unread, rows, group, job.retry_failed, mended, rates):
                plan.note_archived(tasks, found.archived)
                store.planned.write_json(list(videos))
                Dispatch(store, group, job.span_seconds, job.decode_timeout_seconds, summary).finish(tasks, runner)
                rows, mended = store.videos.all(update_index=True), set()
        unread = {video: each for video, each in identify_lenses(store, files, rows).items() if video not in videos}
        videos |= unread
    summary.videos = len(videos)
    place_videos(store)
    plan.note_unreachable(store, videos, rows, [video for video, row in misread.items() if rows[video] == row])
    summary.troubles = store.troubles.of(rows[video] for video in videos if video in rows)
    summary.troubles = [replace(each, new=each.new or job.count_old_failures) for each in summary.troubles]
    return summary

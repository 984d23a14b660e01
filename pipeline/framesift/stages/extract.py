"""Extract the features that the store lacks."""

from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import UsageError
from framesift.extraction import plan
from framesift.extraction.identity import identify
from framesift.extraction.rounds import Rounds
from framesift.extraction.summary import Extraction
from framesift.job import Job
from framesift.runtime.runner import Runner
from framesift.sources.discovery import Discovery
from framesift.sources.source import VIDEO_SUFFIXES, Source
from framesift.store import Store
from framesift.store.placing import place_videos


def find_videos(store: Store, job: Job) -> list[Source]:
    sources = Discovery(store.listings, store.unpacked, ignored=(store.work.uri, store.report.uri)).find(job.sources)
    if not sources:
        raise UsageError(f"no videos in {', '.join(job.sources)}; these suffixes count: {' '.join(VIDEO_SUFFIXES)}")
    return sources


def extract(
    store: Store, job: Job, runner: Runner, sources: list[Source], recipes: dict[str, FeatureRecipe]
) -> Extraction:
    """Extract every video that has no features under these recipes yet."""
    replaced = plan.sets_to_replace(store, recipes, job.replace)
    rows = plan.stored_rows(store)
    videos = identify(store, sources, rows)
    for name in replaced:
        plan.refuse_losing(store.features(name), videos, rows)
        recipes[name].prove_loadable()
    plan.note_unknown_cameras(store, videos)
    summary = Extraction(len(videos))
    for group in plan.by_decoder(recipes):
        if tasks := plan.pending(store, videos, rows, group, job.retry_failed):
            store.planned.write_json(list(videos))
            Rounds(store, group, job.span_seconds, job.decode_timeout_seconds, summary).finish(tasks, runner)
            rows = store.videos.all(update_index=True)
    place_videos(store)
    plan.note_unreachable(store, videos, rows)
    summary.troubles = store.troubles.of(rows[video] for video in videos if video in rows)
    return summary

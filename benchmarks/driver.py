"""What one core of the driver can hand out through Ray, to a stand-in worker that answers at once."""

import time
from unittest import mock

from benchmarks.measuring import Row
from framesift.extraction import dispatch
from framesift.extraction.messages import Reading
from framesift.extraction.summary import Extraction
from framesift.extraction.tasks import BundleOutcome, Task
from framesift.runtime.resources import Resources
from framesift.runtime.runner import Runner
from framesift.sources.source import Source
from framesift.store import Store

VIDEOS, DECODERS = 4500, 15
VIDEO_BYTES, VIDEO_SNIPPETS = 50_000_000, 450  # These are UCF-Crime's means.
ASKED = 64 * 5000  # Snippets a second, by 64 workers of an H100's speed.


def rows(folder):
    def stand_in(*arguments):
        reading = Reading(16 * VIDEO_SNIPPETS, 30, 240, [], (), (320, 240), None, None, "", 0, (0, 0), 0)
        return lambda tasks: BundleOutcome([(task, reading) for task in tasks], {}, {})

    sources = (
        Source(f"cctv/{n}.mp4", f"/cctv/{n}.mp4", VIDEO_BYTES, "0", f"/cctv/{n}.mp4", 1, "0") for n in range(VIDEOS)
    )
    tasks = [Task(source.name, source, {}) for source in sources]
    job = dispatch.Dispatch(Store.open(str(folder), create=True), {}, 600, 60, Extraction())
    with (
        mock.patch.multiple(dispatch, _extractor=stand_in, decoders_for=lambda *_: DECODERS),
        Runner("ray", None, Resources(gpus=0)) as runner,
    ):
        job.finish(tasks[:DECODERS], runner)
        started = time.process_time()
        job.finish(tasks, runner)
        rate = VIDEOS * VIDEO_SNIPPETS / (time.process_time() - started)
    yield Row(f"One core of the driver; 64 such workers would ask {ASKED:,}", "snippets/s", rate)

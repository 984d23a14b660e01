"""Putting a video's spans together."""

import itertools
from dataclasses import replace

from framesift.extraction.messages import Ending, Failure, Reading
from framesift.extraction.tasks import Task
from framesift.sources.content import joined_crc32
from framesift.sources.window import BAD_CHECKSUM
from framesift.store import Store
from framesift.store.features import open_features
from framesift.video.spans import Span


def join(store: Store, task: Task, readings: dict[int, Reading], crops: dict[str, int]) -> Ending | None:
    """Commit the whole video, given each span's reading by its start. None if the spans cannot be proven exact."""
    ordered, source = [readings[span.start] for span in task.spans], task.source
    lengths = [(span.end_byte or source.size) - span.start_byte for span in task.spans]
    crc32 = joined_crc32(zip((reading.crc32 for reading in ordered), lengths, strict=True))
    if source.parts and source.parts[-1].crc not in (None, crc32):
        return Failure(BAD_CHECKSUM)
    seams_agree = all(left.seams[1] == right.seams[0] != 0 for left, right in itertools.pairwise(ordered))
    if not seams_agree or any(reading.damage for reading in ordered):
        return None
    whole = replace(task, span=Span())
    for name in task.recipes:
        writer = whole.writer(store, name, crops[name])
        for span in task.spans:
            if (file := replace(task, span=span).span_file(store, name)).stat():  # A span may hold no snippet's start.
                with open_features(file) as features:
                    for rows in features.row_groups():
                        writer.add(rows)
        writer.commit()
    first, last = ordered[0], ordered[-1]
    return whole.commit(
        store, replace(last, size=first.size, fingerprint=first.fingerprint, lenses=first.lenses, crc32=crc32)
    )

"""Putting a video's spans together."""

import itertools
from dataclasses import replace

from framesift.extraction.messages import Again, Ending, Failure
from framesift.extraction.tasks import Task
from framesift.sources.content import joined_crc32
from framesift.sources.window import BAD_CHECKSUM
from framesift.store import Store
from framesift.store.features import open_features


def join(store: Store, task: Task, crops: dict[str, int]) -> Ending:
    """Commit the whole video, if its spans can be proven exact."""
    source, ordered = task.source, [each for x in task.spans if (each := replace(task, span=x).saved_reading(store))]
    if len(ordered) < len(task.spans):
        return Again()
    lengths = [(span.end_byte or source.size) - span.start_byte for span in task.spans]
    crc32 = joined_crc32(zip((reading.crc32 for reading in ordered), lengths, strict=True))
    if source.parts and source.parts[-1].crc not in (None, crc32):
        return Failure(BAD_CHECKSUM)
    seams_agree = all(left.seams[1] == right.seams[0] != 0 for left, right in itertools.pairwise(ordered))
    if not seams_agree or any(reading.damage for reading in ordered):
        return Again()
    for name in task.recipes:
        writer = task.writer(store, name, crops[name])
        for span in task.spans:
            if (file := replace(task, span=span).span_file(store, name)).stat():  # A span may hold no snippet's start.
                with open_features(file) as features:
                    for rows in features.row_groups():
                        writer.add(rows)
        writer.commit()
    first, last = ordered[0], ordered[-1]
    return task.commit(
        store, replace(last, size=first.size, fingerprint=first.fingerprint, lenses=first.lenses, crc32=crc32)
    )

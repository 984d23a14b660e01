"""Putting a video's spans together."""

import itertools
from dataclasses import replace

from framesift.stages.extraction.messages import Reading
from framesift.stages.extraction.tasks import Task
from framesift.store import Store
from framesift.store.features import FeatureWriter, open_features
from framesift.video.spans import Span


def join(store: Store, task: Task, readings: dict[int, Reading], crops: dict[str, int]) -> Reading | None:
    """Commit the whole video, given each span's reading by its start. None if the spans cannot be proven exact."""
    ordered = [readings[span.start] for span in task.spans]
    seams_agree = all(left.seams[1] == right.seams[0] != 0 for left, right in itertools.pairwise(ordered))
    if not seams_agree or any(reading.damage for reading in ordered):
        return None
    whole = replace(task, span=Span())
    for name in task.recipes:
        writer = FeatureWriter(whole.features_file(store, name), store.scratch, crops[name])
        for span in task.spans:
            if (file := replace(task, span=span).features_file(store, name)).stat():  # no snippet need start in it
                with open_features(file) as features:
                    for rows in features.row_groups():
                        writer.add(rows)
        writer.commit()
    reading = replace(ordered[-1], size=ordered[0].size, fingerprint=ordered[0].fingerprint)
    whole.commit(store, reading)
    return reading

"""Marks are tied to footage and time, not to scores. This finds which incidents they are about now."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from framesift.arrays import runs
from framesift.errors import UsageError
from framesift.labels.annotations import Annotation
from framesift.reviewing.incidents import Incident
from framesift.store import Store, VideoRow
from framesift.store.marks import Mark, MarkRow

MAX_NOTE_CHARACTERS = 10_000
_SEEN_AROUND_SECONDS = 3  # The reviewer watched this much on either side too.

MarksByVideo = Mapping[str, Sequence[MarkRow]]


def by_video(marks: Iterable[MarkRow], rows: Mapping[str, VideoRow]) -> MarksByVideo:
    """The marks whose footage is still the stored one, oldest first."""
    found = defaultdict(list)
    for mark in marks:
        if (row := rows.get(mark.video)) and mark.is_about(row):
            found[mark.video].append(mark)
    return dict(found)


def marks_on(incident: Incident, marks: MarksByVideo, rows: Mapping[str, VideoRow]) -> list[MarkRow]:
    """Oldest first. Dismissals count only if they cover half of it, so that none hides footage that nobody saw."""
    touching, seen_frames = list[MarkRow](), 0
    for event in (event for event in incident.events if event.video in marks):
        own = [x for x in marks[event.video] if x.start_frame < event.end_frame and event.start_frame < x.end_frame]
        around = round(_SEEN_AROUND_SECONDS * (rows[event.video].fps or 30))
        seen_frames += sum(
            min(x.end_frame + around, event.end_frame) - max(x.start_frame - around, event.start_frame) for x in own
        )
        touching += own
    if 2 * seen_frames < sum(event.end_frame - event.start_frame for event in incident.events):
        touching = [each for each in touching if each.mark == "confirmed"]
    return sorted(touching, key=lambda each: each.marked_at)


def record(store: Store, incident: Incident, rows: Mapping[str, VideoRow], mark: Mark, note: str | None) -> None:
    if note and len(note) > MAX_NOTE_CHARACTERS:
        raise UsageError(f"the note has {len(note):,} characters; the limit is {MAX_NOTE_CHARACTERS:,}")
    text, now = note and note.encode(errors="replace").decode(), datetime.now(UTC)
    store.marks.put(
        [
            MarkRow(
                *(
                    incident.id,
                    mark,
                    text or None,
                    now,
                    event.video,
                    rows[event.video].fingerprint,
                    rows[event.video].crc32,
                ),
                *(
                    event.start_frame,
                    event.end_frame,
                    event.start_seconds,
                    event.end_seconds,
                    event.peak_frame,
                    event.kind,
                ),
            )
            for event in incident.events
        ]
    )


def as_annotations(store: Store) -> list[Annotation]:
    """In each video that has a mark, what is confirmed is anomalous and the rest is normal."""
    rows, annotations = store.videos.all(), []
    for video, marks in by_video(store.marks.all(), rows).items():
        confirmed = np.zeros(max(mark.end_frame for mark in marks), bool)
        for mark in marks:
            confirmed[mark.start_frame : mark.end_frame] = mark.mark == "confirmed"
        annotations.append(Annotation(video, "marks", tuple((int(start), int(end)) for start, end in runs(confirmed))))
    if not annotations:
        raise UsageError("evaluating needs --annotations FILE, or incidents that have been marked")
    return annotations

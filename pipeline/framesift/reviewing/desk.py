"""One score set's incidents, ready to be listed, marked and watched. It needs no lease."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framesift.arrays import Floats
from framesift.errors import StorageError, UsageError
from framesift.reviewing import marking, ranking
from framesift.reviewing.footage import Stretch, stretches_around
from framesift.reviewing.incidents import Event, Incident, incidents_of
from framesift.reviewing.scope import Scope, spans
from framesift.store import Store, VideoRow
from framesift.store.marks import Mark, MarkRow
from framesift.store.placing import placed_videos
from framesift.store.videos import as_rows

_MOST_RANKED = 2000  # Incidents below these, and marks before these, take no part in the ranking.
_SHORTEST_ID = 4


class Desk:
    def __init__(self, store: Store, name: str, zone: ZoneInfo | None = None) -> None:
        self.store, self.name, self.zone = store, name, zone or store.zone()
        self.videos = placed_videos(store, self.zone)
        self.events = store.events(name).read()
        self._readable = self.videos.filter(pc.field("status") != "failed")
        self._incidents = incidents_of(self.events, self._readable, self.zone)
        self._looks = ranking.Looks(store, name)

    @cached_property
    def scored(self) -> pa.Table:
        """The rows of the videos that the set holds."""
        contents = self.store.scores(self.name).contents()
        held = [video in contents for video in self._readable["video"].to_pylist()]
        return self._readable.filter(pa.array(held, pa.bool_()))

    def rows(self, videos: Iterable[str]) -> dict[str, VideoRow]:
        return as_rows(self.videos.filter(pc.is_in(self.videos["video"], pa.array(list(videos), pa.string()))))

    def incidents(self, scope: Scope | None = None) -> list[Incident]:
        """With today's marks: the unmarked ones by priority, then the confirmed, then the dismissed."""
        stored, scope = self.store.marks.all(), scope or Scope()
        rows = self.rows({mark.video for mark in stored})
        marks, incidents = marking.by_video(stored, rows), list(self._incidents)
        for place, incident in enumerate(incidents if marks else ()):
            if any(event.video in marks for event in incident.events) and (
                own := marking.marks_on(incident, marks, rows)
            ):
                incidents[place] = replace(incident, mark=own[-1].mark, note=own[-1].note)
        if marks and self._looks:
            incidents = self._ranked(incidents, marks)
        edges = (
            np.array([x.timestamp() if (x := getattr(each, key)) else np.nan for each in incidents])
            for key in ("start_time", "end_time")
        )
        chosen = [
            each
            for each, within in zip(incidents, scope.overlaps(*edges), strict=True)
            if within and (not scope.cameras or each.camera in scope.cameras)
        ]
        return sorted(chosen, key=lambda each: ((None, "confirmed", "dismissed").index(each.mark), -each.priority))

    def find(self, id: str) -> Incident:
        """By its id, or by a beginning that only it has."""
        found = [each for each in self._incidents if each.id.startswith(id.lower()) and len(id) >= _SHORTEST_ID]
        if len(found) != 1:
            raise UsageError(
                f"{'several incidents begin with' if found else 'there is no incident'} '{id}'; "
                "`framesift events` lists the ids, which can change with a rescoring"
            )
        return found[0]

    def mark(self, id: str, mark: Mark | Literal["unmarked"], note: str | None = None) -> Incident:
        """With no note, the one that it has stays."""
        if mark not in ("confirmed", "dismissed", "unmarked"):
            raise UsageError(f"a mark is confirmed, dismissed or unmarked, not '{mark}'")
        incident = self.find(id)
        rows = self.rows(incident.videos)
        earlier = marking.marks_on(incident, marking.by_video(self.store.marks.all(), rows), rows)
        if mark == "unmarked":
            self.store.marks.remove({each.incident for each in earlier})
            return incident
        note = earlier[-1].note if note is None and earlier else note
        marking.record(self.store, incident, rows, mark, note)
        with suppress(StorageError):
            self.store.marks.read(update_index=True)
        return replace(incident, mark=mark, note=note or None)

    def like(self, id: str) -> list[Incident]:
        """The incidents that look most like this one, the nearest first."""
        if not self._looks:
            raise UsageError(f"the scores '{self.name}' were imported, so there are no features to compare")
        incident = self.find(id)
        others = [each for each in self._incidents[:_MOST_RANKED] if each.id != incident.id]
        looks = self._looks_at([each.peak for each in (incident, *others)])
        return [others[place] for place in np.argsort(-(looks[1:] @ looks[0]))]

    def footage(self, incident: Incident, around_seconds: float) -> list[Stretch]:
        """What to play for an incident. The seconds around it may lie in the files before and after."""
        own = self._readable.filter(pc.field("camera") == incident.camera)
        if incident.start_time and incident.end_time:
            scope = Scope(
                (), incident.start_time.timestamp() - around_seconds, incident.end_time.timestamp() + around_seconds
            )
            neighbours = as_rows(own.filter(scope.overlaps(*spans(own))))
        else:
            neighbours = {}
        return stretches_around(incident, neighbours | self.rows(incident.videos), around_seconds)

    def _looks_at(self, events: Sequence[Event | MarkRow]) -> Floats:
        rows = self.rows({each.video for each in events})
        return self._looks.at([(rows[x.video], (x.start_frame, x.peak_frame, x.end_frame - 1)) for x in events])

    def _ranked(self, incidents: list[Incident], marks: marking.MarksByVideo) -> list[Incident]:
        scores = {(event.video, event.peak_frame): event.peak_score for each in incidents for event in each.events}
        latest = {(each.video, each.peak_frame): each for own in marks.values() for each in own}
        taught = sorted(latest.values(), key=lambda each: each.marked_at)[-_MOST_RANKED:]
        surprises = [(each.mark == "confirmed") - scores.get((each.video, each.peak_frame), 0.5) for each in taught]
        top, rest = incidents[:_MOST_RANKED], incidents[_MOST_RANKED:]
        looks = self._looks_at([*taught, *(each.peak for each in top)])
        found = ranking.priorities(
            np.array([each.peak_score for each in top]), looks[len(taught) :], looks[: len(taught)], np.array(surprises)
        )
        return [replace(each, priority=float(priority)) for each, priority in zip(top, found, strict=True)] + rest

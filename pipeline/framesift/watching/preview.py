"""Provisional incidents from the segment that is being recorded. Nothing here is stored."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import torch

from framesift.arrays import Floats
from framesift.console import note
from framesift.encoders.network import Network
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import UsageError
from framesift.extraction.messages import Clips, LiveOrder
from framesift.extraction.supervisor import Supervisor
from framesift.extraction.tasks import sampling_of
from framesift.extraction.threads import Budget, Channel, Crew
from framesift.reviewing.incidents import TOUCHING_SECONDS, Event, Incident
from framesift.scorers.base import Judge
from framesift.store.features import Features, Timeline, feature_rows
from framesift.store.scores import verdict_rows
from framesift.video.areas import Areas
from framesift.watching.segments import start_of

_HINDSIGHT_SECONDS = 1  # Scores are smoothed both ways, so the very latest are not trusted yet.
_SETTLING_SECONDS = 4  # This long after the last change in the picture, no score moves any more.
_BEHIND_SECONDS = 10


@dataclass(frozen=True)
class Models:
    """What all the streams share. The recipes are those that the scorer reads, in its order."""

    recipes: dict[str, FeatureRecipe]
    networks: dict[str, Network]
    judge: Judge
    judging: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class _Segment:
    video: str
    start: datetime
    rows: dict[str, list[pa.Table]]
    latest: dict[str, dict[str, Floats]] = field(default_factory=dict)  # Each set's last values.
    changed_seconds: float = 0


class _BehindError(Exception):
    pass


class Preview:
    def __init__(
        self, models: Models, camera: str, areas: Areas, zone: ZoneInfo, crew: Crew, tell: Callable[[Incident], None]
    ) -> None:
        self._models, self._camera, self._zone, self._tell = models, camera, zone, tell
        self._samplings = {name: sampling_of(recipe, areas) for name, recipe in models.recipes.items()}
        self.segments = Channel[tuple[str, str]](crew)  # Each one's id and path, as it is begun.
        self._decoder = Supervisor(60, False, Budget(crew, sys.maxsize))
        self._told_until, self._is_behind = 0.0, False

    @torch.inference_mode()
    def run(self) -> None:
        torch.set_num_threads(1)
        try:
            while True:
                self._follow(*self.segments.get())
        finally:
            self._decoder.close()

    def _follow(self, video: str, path: str) -> None:
        start = start_of(path)
        assert start
        segment = _Segment(video, start, {name: [] for name in self._samplings})
        try:
            self._decoder.decode(LiveOrder(path, self._samplings), partial(self._add, segment))
        except _BehindError:
            self._decoder.restart()
            if not self._is_behind:
                note(f"{self._camera}: behind the stream, so its incidents come later, from its recorded segments")
            self._is_behind = True
            return
        self._judge(segment, float("inf"))
        if self._is_behind:
            note(f"{self._camera}: live again")
        self._is_behind = False

    def _add(self, segment: _Segment, clips: Clips, pixels: torch.Tensor) -> None:
        if time.time() - segment.start.timestamp() - (now := clips.seconds[-1]) > _BEHIND_SECONDS:
            raise _BehindError
        if clips.repeats:
            network = self._models.networks[clips.name]
            outputs = network.encode(network.prepare(pixels)) | clips.columns
            segment.latest[clips.name] = {name: torch.as_tensor(x).cpu().numpy() for name, x in outputs.items()}
            segment.changed_seconds = now
        timeline, crops = (
            Timeline(np.array(clips.edges), np.array(clips.seconds)),
            self._models.recipes[clips.name].spec.crops,
        )
        segment.rows[clips.name].append(feature_rows(segment.video, timeline, crops, segment.latest[clips.name]))
        if clips.name == next(reversed(segment.rows)) and now - segment.changed_seconds <= _SETTLING_SECONDS:
            self._judge(segment, now - _HINDSIGHT_SECONDS)

    def _judge(self, segment: _Segment, trusted_seconds: float) -> None:
        if not all(segment.rows.values()):
            return
        for tables in segment.rows.values():
            tables[:] = [pa.concat_tables(tables).combine_chunks()]
        sets, events = [Features.in_memory(tables[0]) for tables in segment.rows.values()], []
        with self._models.judging, suppress(UsageError):  # Sets that have to be joined may not be level yet.
            events = verdict_rows(segment.video, self._models.judge(sets, self._camera))[1].to_pylist()
        for event in (
            Event(*map(each.get, Event._fields)) for each in events if each["start_seconds"] < trusted_seconds
        ):
            start, end = (segment.start + timedelta(seconds=x or 0) for x in (event.start_seconds, event.end_seconds))
            if start.timestamp() > self._told_until + TOUCHING_SECONDS:
                facts = self._camera, event.kind, event.reason, event.peak_score, start.astimezone(self._zone)
                self._tell(Incident("", *facts, None, [event], priority=event.peak_score))
            self._told_until = max(self._told_until, end.timestamp())

"""A unit of extraction, and how its end is recorded."""

from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from framesift.hashing import digest
from framesift.sources.source import Source
from framesift.stages.extraction.messages import Ending, Failure, Reading
from framesift.storage import Location
from framesift.store import Store, VideoRow
from framesift.video.spans import Span


@dataclass(frozen=True)
class Task:
    video: str
    source: Source
    recipes: dict[str, str]  # the digest of each feature set that it lacks
    earlier: VideoRow | None = None  # its row from other encoders or attempts
    span: Span = field(default_factory=Span)
    spans: tuple[Span, ...] = ()  # all of the video's, once it has been looked at
    attempt: int = 1

    @property
    def cost(self) -> float:
        return self.source.size / max(1, len(self.spans))

    def spans_folder(self, store: Store) -> Location:
        cuts = [span.start for span in self.spans]
        return store.work / "spans" / digest([self.video, self.source.stamp, self.recipes, cuts])

    def features_file(self, store: Store, name: str) -> Location:
        if self.span.whole:
            return store.features(name).table.file(self.video)
        return self.spans_folder(store) / f"{self.span.start}.{name}.rows"

    def saved_reading(self, store: Store) -> Reading | None:
        """Of a span that an earlier attempt finished."""
        saved: Any = None if self.span.whole else (self.spans_folder(store) / f"{self.span.start}.json").read_json()
        if saved is None:
            return None
        moment = saved["recorded_at"] and datetime.fromisoformat(saved["recorded_at"])
        return Reading(**saved | {"recorded_at": moment, "decode_seconds": 0.0})

    def commit(self, store: Store, reading: Reading) -> None:
        """Call once the features are in place."""
        if not self.span.whole:
            saved = asdict(reading) | {"recorded_at": reading.recorded_at and reading.recorded_at.isoformat()}
            (self.spans_folder(store) / f"{self.span.start}.json").write_json(saved)
            return
        intervals, lasts = (
            (reading.frames - 1, reading.last_frame_seconds) if reading.frames > 1 else (1, reading.seconds)
        )
        row = replace(
            self._blank_row(),
            status="partial" if reading.damage else "ok",
            error=reading.damage,
            frames=reading.frames,
            fps=round(intervals / lasts, 6),
            seconds=reading.seconds,
            width=reading.size[0],
            height=reading.size[1],
            recorded_at=reading.recorded_at,
            fingerprint=reading.fingerprint,
        )
        store.videos.put(row)

    def record_failure(self, store: Store, failure: Failure) -> None:
        """Results that other encoders have for the video stay."""
        row = self.earlier or self._blank_row()
        cause = failure.cause if row.status == "failed" else f"no {', '.join(self.recipes)} features: {failure.cause}"
        failed = sorted({*row.failed_recipes, *self.recipes.values()})
        store.videos.put(replace(row, error=cause, failed_recipes=failed, retry=failure.passing))

    def _blank_row(self) -> VideoRow:
        return VideoRow(self.video, self.source.uri, "failed", self.source.stamp, source=self.source.to_json())


@dataclass(frozen=True)
class BundleOutcome:
    endings: list[tuple[Task, Ending]]
    device: str
    seconds: dict[str, float]  # by stage, since the worker's last outcome

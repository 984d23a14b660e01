"""A unit of extraction, and how its end is recorded."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from framesift.arrays import unit
from framesift.encoders.recipe import FeatureRecipe
from framesift.extraction.messages import Ending, Failure, Reading
from framesift.files import Location
from framesift.hashing import digest
from framesift.runtime.resources import Slot
from framesift.sources.source import ASSUMED_FPS, Source
from framesift.store import Store, VideoRow
from framesift.store.features import Features, FeatureWriter, open_features
from framesift.store.staging import Staging
from framesift.store.troubles import Setback
from framesift.video.areas import Areas
from framesift.video.sampling import Sampling
from framesift.video.spans import Span

_SAME_COSINE = 0.999  # Features of one picture agree this well on any device and at any precision.


@dataclass(frozen=True)
class Task:
    """A video, or a span of a long one, and the feature sets that it lacks."""

    video: str
    source: Source
    recipes: dict[str, str]  # The digest of each set's recipe, by the set's name.
    earlier: VideoRow | None = None  # The row that an earlier job wrote for this video.
    supersedes: bool = False  # The store has results under this id that may be of other footage.
    mends: bool = False  # The footage is the same, but was read in a way that no longer stands.
    picture_fps: float = ASSUMED_FPS
    areas: Areas = field(default_factory=Areas)
    span: Span = field(default_factory=Span)
    spans: tuple[Span, ...] = ()  # All the video's spans. This is empty until a decoder has opened the file.
    joins: bool = False  # All the spans have been read, and have only to be put together.
    drops_unused: bool = True  # Frames that are not picked may go undecoded.
    attempt: int = 1

    @property
    def cost(self) -> float:
        return self.source.size / max(1, len(self.spans))

    @property
    def setback_stamp(self) -> str:
        return digest([self.source.stamp, self.recipes])

    def spans_folder(self, store: Store) -> Location:
        cuts = [(span.start, span.end_byte) for span in self.spans]
        return (
            store.work / "spans" / digest([self.video, self.source.stamp, self.recipes, cuts, areas_entry(self.areas)])
        )

    def span_file(self, store: Store, name: str) -> Location:
        return self.spans_folder(store) / f"{self.span.start}.{name}.rows"

    def writer(self, store: Store, name: str, crops: int) -> FeatureWriter:
        if not self.span.whole:
            return FeatureWriter(self.span_file(store, name), store.scratch, crops)
        if self.supersedes:
            return FeatureWriter(Staging(store, self.video).file(name), store.scratch, crops)
        return store.features(name).writer(self.video, crops)

    def saved_reading(self, store: Store) -> Reading | None:
        """What an earlier attempt found, if it finished this span."""
        saved: Any = None if self.span.whole else (self.spans_folder(store) / f"{self.span.start}.json").read_json()
        if saved is None:
            return None
        moment = saved["recorded_at"] and datetime.fromisoformat(saved["recorded_at"])
        return Reading(**saved | {"recorded_at": moment, "decode_seconds": 0.0})

    def commit(self, store: Store, reading: Reading) -> Ending:
        """Make the features count, once they have been written."""
        if not self.span.whole:
            saved = asdict(reading) | {"recorded_at": reading.recorded_at and reading.recorded_at.isoformat()}
            (self.spans_folder(store) / f"{self.span.start}.json").write_json(saved)
        elif self.supersedes:
            return self._supersede(store, reading)
        else:
            store.videos.put(self._row(reading))
        return reading

    def record_failure(self, store: Store, failure: Failure) -> None:
        """The results that the video has stay."""
        row = self.earlier or self._blank_row()
        if self.supersedes and row.status != "failed":
            cause = (
                f"{'reading it again failed' if self.mends else 'the file has changed'}, and the earlier results stay"
            )
            cause += f": {failure.cause}"
            store.troubles.update(
                {self.video: Setback("failed", cause, None if failure.temporary else self.setback_stamp)}
            )
            return
        cause = failure.cause if row.status == "failed" else f"no {', '.join(self.recipes)} features: {failure.cause}"
        failed = sorted({*row.failed_recipes, *self.recipes.values()})
        lenses = [] if row.status == "failed" else row.lenses
        store.videos.put(replace(row, error=cause, failed_recipes=failed, retry=failure.temporary, lenses=lenses))

    def _supersede(self, store: Store, reading: Reading) -> Ending:
        staging, row, old = Staging(store, self.video), self._row(reading), self.earlier
        # A row of format 1 has no checksum, so only its features can show that the footage is the same.
        if (
            old
            and old.crc32 is None
            and not self.mends
            and (old.fingerprint, old.frames) == (row.fingerprint, row.frames)
        ):
            shared = [name for name in self.recipes if store.features(name).has(self.video)]
            if not shared:
                return Failure("it may be the same footage; run once with an encoder that it has features from")
            if all(self._has_same_features(store, staging, name) for name in shared):
                staging.publish([name for name in self.recipes if name not in shared])
                store.videos.put(row)
                return reading
        if old and old.status != "failed" and old.uri != row.uri:
            return Failure(f"it begins and ends as {old.uri} did, but differs; prune that video, or use another OUT")
        staging.supersede(row)
        return reading

    def _has_same_features(self, store: Store, staging: Staging, name: str) -> bool:
        with store.features(name).open(self.video) as old, open_features(staging.file(name)) as new:
            return (old.snippets, old.crops) == (new.snippets, new.crops) and _agree(old, new)

    def _row(self, reading: Reading) -> VideoRow:
        return replace(
            self._blank_row(),
            status="partial" if reading.damage else "ok",
            error=reading.damage,
            frames=reading.frames,
            fps=round(reading.fps, 6),
            seconds=reading.seconds,
            width=reading.size[0],
            height=reading.size[1],
            recorded_at=reading.recorded_at,
            fingerprint=reading.fingerprint,
            crc32=reading.crc32,
            pauses=[list(pause) for pause in reading.pauses],
            lenses=list(reading.lenses),
        )

    def _blank_row(self) -> VideoRow:
        return VideoRow(
            self.video, self.source.uri, "failed", self.source.stamp, source=self.source.to_json(), lenses=[]
        )


def _agree(first: Features, second: Features) -> bool:
    pairs = zip(first.by_crop(), second.by_crop(), strict=True)
    return all(np.einsum("ij,ij->i", unit(left), unit(right)).min() >= _SAME_COSINE for left, right in pairs)


@dataclass(frozen=True)
class BundleOutcome:
    endings: list[tuple[Task, Ending]]
    devices: dict[str, str]  # The device and precision behind each feature set.
    seconds: dict[str, float]  # The time of each stage, since the worker's last outcome.


def sampling_of(recipe: FeatureRecipe, areas: Areas) -> Sampling:
    length, focus = recipe.snippets.snippet_frames, areas if recipe.spec.focuses else None
    return Sampling(length, recipe.spec.picks(length), recipe.snippets.fps, focus, recipe.holds)


def areas_entry(areas: Areas) -> str:
    """What a feature set's ledger holds for a video that was read with these areas."""
    return digest([areas.watch, areas.ignore]) if areas else ""


def decoders_for(slot: Slot, recipes: Iterable[FeatureRecipe]) -> int:
    """A GPU leaves all cores but one to decoding. On a CPU the model takes nearly all the time, unless it can rest."""
    if slot.device == "cuda":
        return max(1, slot.cpus - 1)
    return slot.cpus if all(recipe.holds for recipe in recipes) else max(1, slot.cpus // 4)

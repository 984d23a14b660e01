"""`framesift.open`: an OUT's tables, for reading."""

from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from framesift.arrays import Floats
from framesift.console import note
from framesift.errors import UsageError
from framesift.files import in_parallel
from framesift.store import FeatureSet, ScoreSet, Store, schemas
from framesift.store.videos import as_table

Videos = str | Iterable[str] | None


class Results:
    """It never writes, so it works beside a running job, and on a read-only OUT.

    `name` is a set's name, and may be left out if OUT has only one, or the default's. `videos` is one id or several.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def __repr__(self) -> str:
        return f"Results({self._store.root.uri!r}, features={self.feature_sets[:10]}, scores={self.score_sets[:10]})"

    @property
    def feature_sets(self) -> list[str]:
        return [each.name for each in self._store.feature_sets()]

    @property
    def score_sets(self) -> list[str]:
        return [each.name for each in self._store.score_sets()]

    def videos(self) -> pa.Table:
        """One row for each video, failed ones too."""
        return as_table(self._store.videos.all().values())

    def features(self, name: str | None = None, videos: Videos = None) -> pa.Table:
        """One row for each snippet and crop."""
        feature_set = self._feature_set(name)

        def read(video: str) -> pa.Table:
            with feature_set.open(video) as features:
                return pa.concat_tables(features.row_groups())

        return self._rows(feature_set, videos, read, schemas.features(1))

    def scores(self, name: str | None = None, videos: Videos = None) -> pa.Table:
        """One row for each frame."""
        score_set = self._score_set(name)
        return self._rows(score_set, videos, score_set.frames, schemas.SCORES)

    def events(self, name: str | None = None, videos: Videos = None) -> pa.Table:
        """One row for each anomalous stretch."""
        score_set = self._score_set(name)
        return self._rows(score_set, videos, score_set.events, schemas.EVENTS)

    def embeddings(self, video: str, name: str | None = None) -> Floats:
        """One video's features as an array: (snippets, width), or (snippets, crops, width) if it has several crops."""
        feature_set = self._feature_set(name)
        with feature_set.open(*self._held(feature_set, video)) as features:
            return features.array()[:, 0] if features.crops == 1 else features.array()

    def _feature_set(self, name: str | None) -> FeatureSet:
        return self._store.features(_choose("features", name, self.feature_sets, "clip"))

    def _score_set(self, name: str | None) -> ScoreSet:
        name = _choose("scores", name, self.score_sets, "trace")
        if why := self._store.staleness(name):
            note(f"Note: {why}")
        return self._store.scores(name)

    def _rows(
        self, stored: FeatureSet | ScoreSet, videos: Videos, read: Callable[[str], pa.Table], schema: pa.Schema
    ) -> pa.Table:
        return pa.concat_tables(
            in_parallel(read, self._held(stored, videos), self._store.root) or [schema.empty_table()]
        )

    def _held(self, stored: FeatureSet | ScoreSet, videos: Videos) -> list[str]:
        if videos is None:
            return [row.video for row in stored.held(self._store.videos.all().values())]
        wanted = [videos] if isinstance(videos, str) else list(videos)
        if lacking := next((video for video in wanted if not stored.has(video)), None):
            raise UsageError(f"the {stored.noun} '{stored.name}' have no video '{lacking}'; `videos()` lists the ids")
        return wanted


def _choose(noun: str, name: str | None, stored: Sequence[str], default: str) -> str:
    if (chosen := name or (stored[0] if len(stored) == 1 else default)) not in stored:
        raise UsageError(f"there are no {noun} '{chosen}'; OUT has {', '.join(stored) or 'none'}")
    return chosen

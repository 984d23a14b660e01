"""Finding moments by a sentence or a picture, from stored CLIP features alone."""

import base64
import io
import tempfile
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import torch
from PIL import Image, ImageOps

from framesift.arrays import Floats, Integers, unit
from framesift.encoders import EncoderSpec
from framesift.encoders.clip.network import TextTower, text_tower
from framesift.errors import UsageError
from framesift.files import locate
from framesift.reporting.media import Media
from framesift.reporting.rendering import render
from framesift.reviewing.scope import Scope, note_undated, spans
from framesift.runtime.devices import local_device
from framesift.scorers.feature_choice import clip_features
from framesift.scorers.trace.embedding import text_model
from framesift.searching.index import Segment, current_segments
from framesift.store import Store
from framesift.store.placing import placed_videos

MAX_HITS = 1000
_SAME_MOMENT = 0.01  # neighbours within this much cosine of a hit's best snippet belong to it
_GAP_SNIPPETS = 4


@dataclass(frozen=True)
class Hit:
    video: str
    score: float  # the cosine of its best snippet
    frame: int  # the middle of that snippet
    seconds: float | None
    start_frame: int
    end_frame: int
    start_seconds: float | None
    end_seconds: float | None
    camera: str | None = None
    time: datetime | None = None  # That of its best snippet, if the video's is known.


class Searcher:
    """Keeps the model loaded between queries."""

    def __init__(
        self,
        store: Store,
        clip: EncoderSpec,
        features: str | None = None,
        gpus: int | None = None,
        zone: ZoneInfo | None = None,
    ) -> None:
        records = store.feature_records()
        name = clip_features(records, features or clip.name)
        self._store, self._set, self._record = store, store.features(name), records[name]
        self._clip, self._gpus, self._zone = text_model(clip, records[name]), gpus, zone or store.zone()

    @cached_property
    def _tower(self) -> TextTower:
        return text_tower(self._clip, local_device(self._gpus))

    def by_text(self, text: str, limit: int, scope: Scope | None = None) -> list[Hit]:
        if not text.strip():
            raise UsageError("give a sentence to search for, or a picture with --image")
        return self.nearest(self._tower.embed([text])[0], limit, scope)

    def by_picture(self, path: str, limit: int, scope: Scope | None = None) -> list[Hit]:
        try:
            picture = ImageOps.exif_transpose(Image.open(io.BytesIO(locate(path).read_bytes()))).convert("RGB")
        except (OSError, Image.DecompressionBombError) as error:
            raise UsageError(
                f"{path}: {'no such file' if isinstance(error, FileNotFoundError) else 'not a readable picture'}"
            ) from None
        network = self._clip.network(torch.device("cpu"))
        views = network.encode(network.prepare(torch.from_numpy(np.array(picture))[None, None]))["embedding"].numpy()
        return self.nearest(unit(unit(views).mean(axis=0)), limit, scope)

    def nearest(self, query: Floats, limit: int, scope: Scope | None = None) -> list[Hit]:
        if not 1 <= limit <= MAX_HITS:
            raise UsageError(f"the limit must be from 1 to {MAX_HITS}")
        if self._record.recipe.get("width", len(query)) != len(query):
            raise UsageError(
                f"'{self._set.name}' are not this CLIP's features; set clip.model to the one that made them"
            )
        scope, zone = scope or Scope(), self._zone
        videos, undated = scope.videos(placed_videos(self._store, zone))
        note_undated(undated)
        places = dict(
            zip(
                videos["video"].to_pylist(),
                zip(videos["camera"].to_pylist(), spans(videos)[0], strict=True),
                strict=True,
            )
        )
        with current_segments(self._store, self._set) as segments:
            hits = [hit for segment in segments for hit in _hits(segment, query, limit, scope, places, zone)]
        return sorted(hits, key=lambda hit: (-hit.score, hit.video, hit.frame))[:limit]

    def write_page(self, query: str, hits: list[Hit], to: str) -> None:
        """One file, with the pictures inside it."""
        rows = self._store.videos.all()
        with tempfile.TemporaryDirectory(prefix="framesift-") as folder:
            media = Media(locate(folder) / "media", locate(folder) / "unpacked")
            files = [media.picture(rows[hit.video], hit.seconds) if hit.video in rows else None for hit in hits]
            pictures = [
                file and "data:image/jpeg;base64," + base64.b64encode((locate(folder) / file).read_bytes()).decode()
                for file in files
            ]
        locate(to).write_bytes(render("search.html", query=query, hits=list(zip(hits, pictures, strict=True))))


def _hits(
    segment: Segment, query: Floats, limit: int, scope: Scope, places: dict[str, tuple[str, float]], zone: ZoneInfo
) -> list[Hit]:
    """`places` has the camera and the Unix start time of each video in the scope."""
    scores, snippets, videos = segment.similarities(query), segment.snippets(), [name for name, _ in segment.videos()]
    numbers = snippets["video"].to_numpy()
    origins = np.array([places[video][1] if video in places else np.nan for video in videos])[numbers]
    within = scope.overlaps(*(origins + snippets[edge].to_numpy() for edge in ("start_seconds", "end_seconds")))
    scores[~(within & np.array([video in places for video in videos])[numbers])] = -np.inf
    hits = []
    for first, peak, last in moments(scores, numbers, limit):
        start, best, end = snippets.take([first, peak, last]).to_pylist()
        edges = start["start_frame"], end["end_frame"], start["start_seconds"], end["end_seconds"]
        video, instant = videos[best["video"]], origins[peak] + (np.nan if best["seconds"] is None else best["seconds"])
        time = None if np.isnan(instant) else datetime.fromtimestamp(round(instant, 3), zone)
        hits.append(Hit(video, float(scores[peak]), best["frame"], best["seconds"], *edges, places[video][0], time))
    return hits


def moments(scores: Floats, videos: Integers, limit: int) -> list[tuple[int, int, int]]:
    """The best stretches as (first, peak, last) snippets. A slope that leads up to a better one is not its own."""
    found, free = list[tuple[int, int, int]](), np.ones(len(scores), bool)
    for peak in np.argsort(-scores, kind="stable"):
        if scores[peak] == -np.inf:
            break
        if not free[peak]:
            continue
        low, high = np.searchsorted(videos, [videos[peak], videos[peak] + 1])
        first, last = (_reach(scores, int(peak), step, stop) for step, stop in ((-1, low - 1), (1, high)))
        if free[max(low, first - _GAP_SNIPPETS) : min(high, last + 1 + _GAP_SNIPPETS)].all():
            found.append((first, int(peak), last))
            if len(found) == limit:
                break
        free[first : last + 1] = False
    return found


def _reach(scores: Floats, peak: int, step: int, stop: int) -> int:
    """The farthest snippet one way that is nearly as good, across short gaps."""
    end = peak
    for place in range(peak + step, stop, step):
        if abs(place - end) > _GAP_SNIPPETS or scores[place] > scores[peak]:
            break
        if scores[place] >= scores[peak] - _SAME_MOMENT:
            end = place
    return end

"""What the page shows, for the static report and the review server alike. Each value is rounded here, and once."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framesift.console import footage, offset, wall_clock
from framesift.errors import FramesiftError, StorageError
from framesift.evaluation import comparison
from framesift.files import in_parallel, locate
from framesift.files.parquet import read_parquet
from framesift.hashing import digest
from framesift.reporting.rendering import render
from framesift.reviewing.coverage import Coverage, coverage_of
from framesift.reviewing.desk import Desk
from framesift.reviewing.incidents import Event, Incident
from framesift.reviewing.scope import Scope
from framesift.store import VideoRow
from framesift.store.models import StoredModel
from framesift.store.recipes import Record
from framesift.store.videos import as_rows

MAX_INCIDENTS_ON_PAGE = 20_000
_FEWEST_POINTS, _POINT_SECONDS = 600, 2  # A curve has a point at least this often, so that zooming shows more.
_POINTS_PER_FILE = 60_000  # Videos' details load when one is opened, so that the page opens quickly.
METRICS = {
    "auc": ("Frame AUC", "Area under the ROC curve"),
    "ap": ("Average precision", "As a step sum"),
    "ap_trapezoid": ("AP, trapezoid", "As most papers give it"),
    "anomaly_auc": ("AUC in anomalous videos", "How well it locates"),
    "far": ("False alarm rate", "Of normal videos' frames"),
    "f1": ("F1", "Of frames, at the threshold"),
}


def span_text(event: Event) -> str:
    if event.start_seconds is None or event.end_seconds is None:
        return f"frames {event.start_frame} to {event.end_frame}"
    return f"{offset(event.start_seconds)} to {offset(event.end_seconds)}"


class Content:
    def __init__(self, desk: Desk, scope: Scope) -> None:
        self.desk, self._store = desk, desk.store
        self._everything, self.undated = scope.videos(desk.videos)
        self._scored = desk.scored.filter(pc.is_in(desk.scored["video"], self._everything["video"].combine_chunks()))
        self._labels: dict[str, list[list[int]]] = self._store.labels(desk.name).read_json() or {}
        self.unreadable: dict[str, str] = {}

    def card(self, incident: Incident) -> dict[str, Any]:
        card = {
            "id": incident.id,
            "camera": incident.camera,
            "kinds": list(dict.fromkeys(filter(None, [incident.kind, *(event.kind for event in incident.events)]))),
            "reason": incident.reason,
            "score": round(incident.peak_score, 2),
            "start": wall_clock(incident.start_time),
            "end": wall_clock(incident.end_time),
            "parts": [(event.video, span_text(event), event.start_frame) for event in incident.events],
            "mark": incident.mark,
            "note": incident.note,
            "outcome": self._outcome(incident.events),
        }
        return {key: value for key, value in card.items() if value is not None}

    def page(self, cards: list[dict[str, Any]], total: int, token: str | None = None) -> bytes:
        """With a token, it is the review server's page."""
        store, name, record = self._store, self.desk.name, self._store.scores(self.desk.name).record()
        assert record
        data = {
            "threshold": record.recipe.get(record.recipe["scorer"], {}).get("threshold", 0.5),
            "zone": self.desk.zone.key,
            "incidents": cards,
            "coverage": self._coverage,
            "misses": self._misses,
            "token": token,
        }
        compared = read_parquet(store.comparison("parquet")).to_pylist() if store.comparison("parquet").stat() else []
        seconds = pc.sum(self._scored["seconds"]).as_py()
        return render(
            "report.html",
            name=name,
            data=data,
            footage=seconds and footage(seconds),
            video_count=len(self._scored),
            incident_count=total,
            left_out=self.undated,
            troubles=self._troubles + [(video, "failed", cause) for video, cause in self.unreadable.items()],
            unscored=len(self._everything.filter(pc.field("status") != "failed")) - len(self._scored),
            metrics=store.metrics(name).read_json(),
            metric_names=METRICS,
            training=_training_curves(record),
            figure=comparison.figure,
            compared=compared and _titled(comparison.cells(compared)),
        )

    @cached_property
    def files(self) -> list[list[VideoRow]]:
        """The scored videos, in the groups whose details load together."""
        groups, points = list[list[VideoRow]](), _POINTS_PER_FILE
        for row in as_rows(self._scored.sort_by("video")).values():
            if points >= _POINTS_PER_FILE:
                groups.append([])
                points = 0
            groups[-1].append(row)
            points += _points(row.end_seconds)
        return groups

    def video_list(self, peaks: dict[str, float]) -> list[list[Any]]:
        counts = {each["values"]: each["counts"] for each in self.desk.events["video"].value_counts().to_pylist()}
        return [
            [
                row.video,
                row.camera,
                self._local(row),
                _length(row),
                counts.get(row.video, 0),
                peaks.get(row.video),
                file,
            ]
            for file, rows in enumerate(self.files)
            for row in rows
        ]

    def details(self, file: int) -> dict[str, Any]:
        return self._details_of(self.files[file])

    def all_details(self) -> dict[str, Any]:
        """They are kept, so that the next report reads only the scores that have changed."""
        rows, memo = [row for file in self.files for row in file], self._store.work / "curves" / self.desk.name
        stamps, known, release = (
            self._store.scores(self.desk.name).versions(rows),
            memo.read_json() or {},
            version("framesift"),
        )
        keys = {
            row.video: digest(
                [row.video, stamps.get(row.video), str(row.start_time), self._labels.get(row.video), release]
            )
            for row in rows
        }
        fresh = self._details_of([row for row in rows if keys[row.video] not in known])
        details = {video: fresh[video] if video in fresh else known[key] for video, key in keys.items()}
        if fresh:
            memo.write_bytes(json.dumps({keys[video]: each for video, each in details.items() if each}).encode())
        return details

    def _details_of(self, rows: list[VideoRow]) -> dict[str, Any]:
        return dict(zip((row.video for row in rows), in_parallel(self._details, rows, self._store.root), strict=True))

    def _details(self, row: VideoRow) -> dict[str, Any] | None:
        score_set = self._store.scores(self.desk.name)
        try:
            frames, events = score_set.frames(row.video, ["score", "seconds"]), score_set.events(row.video).to_pylist()
        except StorageError:
            raise
        except FramesiftError as error:
            self.unreadable[row.video] = str(error)
            return None
        timed = bool(row.seconds) and not frames["seconds"].null_count
        length = row.end_seconds if timed else len(frames)
        edges = np.append(frames["seconds"].to_numpy(), length) if timed else np.arange(length + 1)
        # Each point is the highest score on screen during its share of the time, so that no peak is lost.
        shares = np.linspace(0, length, min(len(frames), _points(length * timed)), endpoint=False)
        curve = np.maximum.reduceat(frames["score"].to_numpy(), np.searchsorted(edges, shares, "right") - 1)
        for start, end in row.pauses or ():
            curve[(start <= shares) & (shares + length / len(shares) <= end)] = 0

        def place(frame: int) -> float:
            return round(float(edges[min(frame, len(frames))]), 3)

        return {
            "length": length,
            "timed": timed,
            "origin": row.start_time and timed and row.start_time.timestamp(),
            "curve": np.rint(100 * curve).astype(int).tolist(),
            "events": [
                {
                    key: each[key]
                    for key in ("start_frame", "reason", "setting", "anomalous_sentences", "normal_sentences")
                }
                | {
                    "from": place(each["start_frame"]),
                    "to": place(each["end_frame"]),
                    "score": round(each["peak_score"], 2),
                }
                | {"span": span_text(event := Event(*map(each.get, Event._fields))), "outcome": self._outcome([event])}
                for each in events
            ],
            "labels": [
                (place(start), place(end), not any(x["start_frame"] < end and start < x["end_frame"] for x in events))
                for start, end in self._labels.get(row.video, ())
            ],
        }

    def _local(self, row: VideoRow) -> str | None:
        return wall_clock(row.start_time and row.start_time.astimezone(self.desk.zone))

    def _outcome(self, events: Sequence[Event]) -> str | None:
        if not (judged := [event for event in events if event.video in self._labels]):
            return None
        hit = any(x.start_frame < end and start < x.end_frame for x in judged for start, end in self._labels[x.video])
        return "hit" if hit else "false alarm"

    @cached_property
    def _misses(self) -> list[tuple[str, str]]:
        """The annotated stretches that no event touches."""
        flagged = defaultdict(list)
        for each in self.desk.events.select(["video", "start_frame", "end_frame"]).to_pylist() if self._labels else ():
            flagged[each["video"]].append((each["start_frame"], each["end_frame"]))
        shown = set(self._scored["video"].to_pylist()) if self._labels else ()
        return [
            (video, f"frames {start} to {end}")
            for video, intervals in self._labels.items()
            for start, end in intervals
            if video in shown and not any(first < end and start < last for first, last in flagged[video])
        ]

    @cached_property
    def _coverage(self) -> dict[str, Any]:
        found = {camera: vars(each) for camera, each in coverage_of(self._scored, self.desk.zone).items()}
        unread = {camera: vars(Coverage()) for camera in pc.unique(self._everything["camera"]).to_pylist()}
        return dict(sorted((unread | found).items()))

    @cached_property
    def _troubles(self) -> list[tuple[str, str, str]]:
        setbacks = pa.array(list(self._store.troubles.setbacks()), pa.string())
        rows = as_rows(self._everything.filter(pc.field("error").is_valid() | pc.field("video").isin(setbacks)))
        return sorted((each.video, each.status, each.cause) for each in self._store.troubles.of(rows.values()))


def _training_curves(record: Record) -> dict[str, Any]:
    """For each measure, its lowest and highest value, and its points within a unit square."""
    card = None
    with suppress(StorageError):
        card = StoredModel(locate(path)).card_if_any() if (path := record.paths.get("model")) else None
    history = card.history if card and card.weights_sha256 == record.recipe.get("model_sha256") else []
    curves = {}
    for key, title in {"loss": "Loss", "held_out_auc": "AUC of held-out videos"}.items():
        if values := [value for epoch in history if (value := epoch[key]) is not None]:
            low, high = (0, max(values) or 1) if key == "loss" else (min(0.5, *values), 1)
            points = [(number / len(values), (value - low) / (high - low)) for number, value in enumerate(values, 1)]
            curves[title] = {"low": low, "high": high, "last": values[-1], "points": points}
    return curves


def _titled(cells: list[list[str]]) -> list[list[str]]:
    titles = {key: title for key, (title, _) in METRICS.items()} | {"scores": "Scores"}
    return [[" ".join(titles.get(word, word) for word in heading.split()) for heading in cells[0]], *cells[1:]]


def _points(seconds: float) -> int:
    return max(_FEWEST_POINTS, int(seconds / _POINT_SECONDS))


def _length(row: VideoRow) -> str:
    return offset(row.seconds) if row.seconds else f"{row.frames:,} frames"


def script(name: str, value: object) -> bytes:
    """A page opened from disk may not fetch data, but it may load a script that hands it over."""
    return f"framesift.loaded({json.dumps(name)}, {json.dumps(value, separators=(',', ':'))});".encode()

"""The report on one score set."""

import csv
import json
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa

from framesift.console import footage, note
from framesift.errors import FramesiftError, StorageError
from framesift.evaluation import comparison
from framesift.evaluation.metrics import HEADLINE
from framesift.files import Location, in_parallel
from framesift.files.parquet import read_parquet
from framesift.hashing import digest
from framesift.reporting.highlights import HeatMaps, with_box
from framesift.reporting.media import Media
from framesift.reporting.rendering import render
from framesift.reporting.settings import ReportSettings
from framesift.store import ScoreSet, Store, VideoRow, schemas
from framesift.user_files import as_spreadsheet_text

MAX_EVENTS_ON_PAGE = 20_000
_VIDEOS_PER_FILE = 100  # a video's details load when it is opened, so that the page opens quickly
_CURVE_POINTS = 600
_TOP_EVENTS = 5
_CSV_COLUMNS = [
    "video",
    "start_seconds",
    "end_seconds",
    "start_frame",
    "end_frame",
    "peak_score",
    "kind",
    "setting",
    "reason",
]


def write_report(store: Store, name: str, settings: ReportSettings, only_if_changed: bool = False) -> dict[str, Any]:
    """Write OUT/report. Returns the count of events, and the top few."""
    folder, score_set, everything = store.report, store.scores(name), list(store.videos.all().values())
    metrics = store.metrics(name).read_json()
    compared = read_parquet(store.comparison("parquet")).to_pylist() if store.comparison("parquet").stat() else []
    troubles = [(each.video, each.status, each.cause) for each in store.troubles.of(everything)]
    states = [(row.video, row.stamp) for row in everything]
    inputs = digest(
        [name, score_set.version(), states, troubles, metrics, compared, settings.model_dump(), version("framesift")]
    )
    memo = (store.work / "report.json").read_json()
    if only_if_changed and memo and memo["inputs"] == inputs and (folder / "index.html").stat():
        return dict(memo)
    rows, unreadable = score_set.held(everything), dict[str, str]()
    peaks, tables = [], [schemas.EVENTS.empty_table()]
    (folder / "videos").remove_tree()
    for number, details in enumerate(_details(score_set, rows, store.labels(name).read_json() or {}, unreadable)):
        tables.append(pa.concat_tables([each.pop("table") for each in details]).combine_chunks())
        peaks += [max(each["curve"], default=0) / 1000 for each in details]
        (folder / f"videos/{number}.js").write_bytes(f"framesift.loaded({number}, {json.dumps(details)});".encode())
    events = pa.concat_tables(tables).sort_by(
        [("peak_score", "descending"), ("video", "ascending"), ("start_frame", "ascending")]
    )
    _write_csv(folder / "events.csv", events)
    shown = events.slice(0, MAX_EVENTS_ON_PAGE).to_pylist()
    media, record = Media(folder / "media", store.unpacked), score_set.record()
    assert record
    counts = {each["values"]: each["counts"] for each in events["video"].value_counts().to_pylist()}
    data = {
        "threshold": record.recipe.get(record.recipe["scorer"], {}).get("threshold", 0.5),
        "videosPerFile": _VIDEOS_PER_FILE,
        "videos": [
            [row.video, row.seconds, row.frames, peak, counts.get(row.video, 0)]
            for row, peak in zip(rows, peaks, strict=True)
        ],
        "events": list(_cards(shown, rows, media, HeatMaps(store, record.recipe), settings)),
    }
    page = render(
        "report.html",
        name=name,
        data=data,
        footage=footage(seconds) if (seconds := sum(row.seconds or 0 for row in rows)) else None,
        event_count=len(events),
        troubles=troubles + [(video, "failed", cause) for video, cause in unreadable.items()],
        unscored=sum(row.status != "failed" for row in everything) - len(rows),
        metrics=metrics,
        headline=HEADLINE,
        figure=comparison.figure,
        compared=compared and comparison.cells(compared),
    )
    (folder / "index.html").write_bytes(page)
    media.remove_unused()
    memo = {"inputs": inputs, "events": len(events), "top": shown[:_TOP_EVENTS]}
    if media.unavailable:
        note(f"The report lacks {media.unavailable} of its pictures and clips: their sources have gone or changed")
    (store.work / "report.json").write_json(memo)
    return memo


def _details(
    score_set: ScoreSet, rows: list[VideoRow], labels: dict[str, Any], unreadable: dict[str, str]
) -> Iterator[list[dict[str, Any]]]:
    def read(row: VideoRow) -> dict[str, Any]:
        try:
            frames, events = score_set.frames(row.video, ["score", "seconds"]), score_set.events(row.video)
        except StorageError:
            raise
        except FramesiftError as error:
            unreadable[row.video] = str(error)
            frames, events = schemas.SCORES.empty_table(), schemas.EVENTS.empty_table()
        scores = frames["score"].to_numpy()
        starts = np.linspace(0, len(scores), min(len(scores), _CURVE_POINTS), endpoint=False).astype(np.int64)
        ticks = np.linspace(0, len(scores) - 1, 5 if len(scores) else 0).astype(np.int64)
        return {
            "frames": len(scores),
            "curve": np.rint(1000 * np.maximum.reduceat(scores, starts))
            .astype(int)
            .tolist(),  # so that no peak is lost
            "ticks": list(zip(ticks.tolist(), frames["seconds"].take(ticks).to_pylist(), strict=True)),
            "events": events.drop_columns("video").to_pylist(),
            "labels": labels.get(row.video),
            "table": events,
        }

    for first in range(0, len(rows), _VIDEOS_PER_FILE):
        yield in_parallel(read, rows[first : first + _VIDEOS_PER_FILE], score_set.record_file)


def _cards(
    events: list[dict[str, Any]], rows: list[VideoRow], media: Media, heat_maps: HeatMaps, settings: ReportSettings
) -> Iterator[dict[str, Any]]:
    numbers = {row.video: number for number, row in enumerate(rows)}
    for rank, event in enumerate(events):
        row = rows[numbers[event["video"]]]
        moment = row.recorded_at and row.recorded_at + timedelta(seconds=event["start_seconds"] or 0)
        card = {
            key: event[key] for key in ("start_frame", "end_frame", "start_seconds", "end_seconds", "kind", "reason")
        } | {
            "video": numbers[row.video],
            "peak_score": round(event["peak_score"], 3),
            "date": moment and moment.strftime("%Y-%m-%d %H:%M"),
        }
        peak, box, sentences = event["peak_seconds"], event["box"], event["anomalous_sentences"]
        if rank < settings.pictures:
            card["picture"] = media.picture(row, peak, partial(with_box, box=box), box)
        if rank < min(settings.pictures, settings.heat_maps) and sentences:
            card["heat"] = media.picture(row, peak, partial(heat_maps.draw, event=event), [box, sentences])
        if rank < settings.clips:
            card["clip"] = media.clip(row, peak)
        yield {key: value for key, value in card.items() if value is not None}


def _write_csv(file: Location, events: pa.Table) -> None:
    with file.writing() as path, path.open("w", encoding="utf-8-sig", newline="") as text:  # the mark is for Excel
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(_CSV_COLUMNS)
        for batch in events.select(_CSV_COLUMNS).to_batches(10_000):
            writer.writerows(map(_cell, row.values()) for row in batch.to_pylist())


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_spreadsheet_text(value)
    return round(value, 4) if isinstance(value, float) else value

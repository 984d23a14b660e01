"""The static report on one score set."""

import csv
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

from framesift.console import note, offset, wall_clock
from framesift.files import Location
from framesift.hashing import digest
from framesift.reporting.content import MAX_INCIDENTS_ON_PAGE, Content, script
from framesift.reporting.highlights import HeatMaps, with_box
from framesift.reporting.media import Media
from framesift.reporting.settings import ReportSettings
from framesift.reviewing.desk import Desk
from framesift.reviewing.footage import AROUND_SECONDS, Stretch
from framesift.reviewing.incidents import Incident
from framesift.reviewing.scope import Scope, note_undated
from framesift.user_files import as_spreadsheet_text

_EXCERPT_SECONDS = 15
_CSV_COLUMNS = [
    *("video", "start_seconds", "end_seconds", "start_frame", "end_frame", "peak_score", "kind", "setting", "reason"),
    *("incident", "camera", "start_time", "end_time", "mark", "note"),
]


def write_report(
    desk: Desk, settings: ReportSettings, scope: Scope | None = None, only_if_changed: bool = False
) -> None:
    store, scope = desk.store, scope or Scope()
    inputs, memo = _inputs(desk, settings, scope), store.work / "report.json"
    if only_if_changed and memo.read_json() == inputs and (store.report / "index.html").stat():
        return
    content, incidents = Content(desk, scope), desk.incidents(scope)
    note_undated(content.undated)
    (store.report / "videos").remove_tree()
    details = content.all_details()
    for file, rows in enumerate(content.files):
        own = {row.video: details[row.video] for row in rows}
        (store.report / f"videos/{file}.js").write_bytes(script(f"videos/{file}", own))
    peaks = {video: max(each["curve"]) / 100 for video, each in details.items() if each}
    (store.report / "videos/list.js").write_bytes(script("videos/list", content.video_list(peaks)))
    events = {(each["video"], each["start_frame"]): each for each in desk.events.to_pylist()}
    _write_csv(store.report / "events.csv", incidents, events, desk)
    media, cards = (
        Media(store.report / "media", store.unpacked),
        list(map(content.card, incidents[:MAX_INCIDENTS_ON_PAGE])),
    )
    _add_media(cards, incidents, events, desk, media, settings)
    (store.report / "index.html").write_bytes(content.page(cards, len(incidents)))
    media.remove_unused()
    if media.unavailable:
        note(f"The report lacks {media.unavailable} of its pictures and clips: their sources have gone or changed")
    memo.write_json(inputs)


def _inputs(desk: Desk, settings: ReportSettings, scope: Scope) -> str:
    store = desk.store
    tables = [store.scores(desk.name).version(), store.videos.version(), store.marks.version()]
    measures = [
        store.metrics(desk.name).read_json(),
        (compared := store.comparison("parquet").stat()) and compared.stamp,
    ]
    chosen = [desk.name, desk.zone.key, repr(scope), settings.model_dump(), version("framesift")]
    return digest([tables, measures, chosen, store.troubles.setbacks()])


def _add_media(
    cards: list[dict[str, Any]],
    incidents: Sequence[Incident],
    events: dict[tuple[str, int], dict[str, Any]],
    desk: Desk,
    media: Media,
    settings: ReportSettings,
) -> None:
    record, shown = desk.store.scores(desk.name).record(), incidents[: max(settings.pictures, settings.clips)]
    assert record
    rows, heat_maps = desk.rows(each.peak.video for each in shown), HeatMaps(desk.store, record.recipe)
    for rank, (card, incident) in enumerate(zip(cards, shown, strict=False)):
        peak = incident.peak
        row, event = rows[peak.video], events[peak.video, peak.start_frame]
        if rank < settings.pictures:
            card["picture"] = media.picture(row, peak.peak_seconds, partial(with_box, box=peak.box), peak.box)
        if rank < min(settings.pictures, settings.heat_maps) and (sentences := event["anomalous_sentences"]):
            card["heat"] = media.picture(
                row, peak.peak_seconds, partial(heat_maps.draw, event=event), [peak.box, sentences]
            )
        if rank < settings.clips and row.source and peak.peak_seconds is not None:
            stretches = desk.footage(incident, AROUND_SECONDS)
            if sum(each.end_seconds - each.start_seconds for each in stretches) > _EXCERPT_SECONDS:
                start = max(0, peak.peak_seconds - _EXCERPT_SECONDS / 3)
                stretches = [Stretch(row, start, min(start + _EXCERPT_SECONDS, row.end_seconds))]
                card["excerpt"] = f"{offset(start)} to {offset(stretches[0].end_seconds)}"
            card["clip"] = media.clip(stretches)


def _write_csv(
    file: Location, incidents: Sequence[Incident], events: dict[tuple[str, int], dict[str, Any]], desk: Desk
) -> None:
    """A row for each event, rounded as the page rounds."""
    rows = list[dict[str, Any]]()
    for incident in incidents:
        for event in (events[each.video, each.start_frame] for each in incident.events):
            row = event | {
                "incident": incident.id,
                "camera": incident.camera,
                "mark": incident.mark,
                "note": incident.note,
            }
            for edge in ("start", "end"):
                seconds, time = event[f"{edge}_seconds"], event[f"{edge}_time"]
                row[f"{edge}_seconds"] = seconds and round(10 * seconds) / 10
                row[f"{edge}_time"] = wall_clock(time and time.astimezone(desk.zone))
            rows.append(row)
    rows.sort(key=lambda row: (-row["peak_score"], row["video"], row["start_frame"]))
    with file.writing() as path, path.open("w", encoding="utf-8-sig", newline="") as text:  # The mark is for Excel.
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(_CSV_COLUMNS)
        writer.writerows([_cell(row[name]) for name in _CSV_COLUMNS] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_spreadsheet_text(value)
    return round(value, 2) if isinstance(value, float) else value

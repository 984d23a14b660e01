"""Results as a person reads them, on stdout. Users' text passes through `plain`, and is never markup."""

import itertools
import posixpath
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from framesift.cli.as_json import dumps
from framesift.console import by_suffix, clock, counted, file_kinds, footage, offset, plain, some, wall_clock

if TYPE_CHECKING:
    from framesift.extraction.summary import Extraction
    from framesift.reviewing.incidents import Incident
    from framesift.searching.searcher import Hit
    from framesift.stages.calibrate import Calibration
    from framesift.stages.dry_run import DryRun
    from framesift.stages.erase import Holdings
    from framesift.stages.evaluate import Evaluation
    from framesift.stages.review import Incidents
    from framesift.stages.run import Run
    from framesift.stages.score import Scoring
    from framesift.stages.status import Status
    from framesift.store.troubles import Trouble

Result = TypeVar("Result")

_TROUBLES_SHOWN = 10
_INCIDENTS_SHOWN = 5
_DAYS_SHOWN = 7
_FOLDERS_SHOWN = 20
_STALE = "stale: its features have been replaced, so score again with --replace"


def say(line: str = "") -> None:
    print(plain(line))


def show(result: Result, as_json: bool, for_a_person: Callable[[Result], object]) -> None:
    print(dumps(result)) if as_json else for_a_person(result)


def show_line(line: str, as_json: bool, **facts: object) -> None:
    show(facts, as_json, lambda _: say(line))


def lines(values: Sequence[object]) -> None:
    for value in values:
        say(str(value))


def table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _stretch(start_seconds: float | None, end_seconds: float | None, start_frame: int, end_frame: int) -> str:
    if start_seconds is None or end_seconds is None:
        return f"frames {start_frame}-{end_frame}"
    return f"{offset(start_seconds)}-{offset(end_seconds)}"


def extraction(result: "Extraction", found: Sequence["Trouble"] = ()) -> None:
    length = footage(result.footage_seconds)
    say(f"Extracted {result.extracted:,} of {counted(result.videos, 'video')}, {length} of footage.")
    if result.passed_over:
        say(f"Passed over {file_kinds(result.passed_over)}. `framesift status` lists them.")
    if result.bottleneck:
        stages = ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in result.stage_seconds.items())
        say(f"Limited by {result.bottleneck}: {stages}; decoders used {result.decode_cpu_seconds:.1f} CPU s.")
    troubles(found)


def scoring(result: "Scoring", found: Sequence["Trouble"] = ()) -> None:
    say(f"Scored {counted(result.scored, 'video')} as {some(result.names)}.")
    troubles(found)


def troubles(found: Sequence["Trouble"]) -> None:
    new = [trouble for trouble in found if trouble.new]
    if new:
        say(f"{counted(len(new), 'video')} failed or partial:")
    for trouble in new[:_TROUBLES_SHOWN]:
        say(f"  {trouble.video}: {trouble.cause} ({trouble.status})")
    if len(new) > _TROUBLES_SHOWN:
        say("  `framesift status` shows the rest.")
    if old := len(found) - len(new):
        say(f"{counted(old, 'video')} failed or partial in earlier runs; `framesift status` shows why.")


def run(result: "Run") -> None:
    if result.extraction.videos:
        extraction(result.extraction)
    scoring(result.scoring)
    if result.evaluation:
        evaluation(result.evaluation)
    troubles(result.troubles)
    if result.report:
        say(f"Tables: {result.report.removesuffix('/report/index.html')}")
        say(f"Report: {result.report}")
        undated = f"; {counted(result.undated_videos, 'video')} without a known time" * bool(result.undated_videos)
        say(f"Times are in {result.zone}{undated}.")
        new = result.new_incidents
        say(f"{counted(result.incidents, 'incident')}, {len(new):,} new since the last run{':' if new else '.'}")
        incident_table(new[:_INCIDENTS_SHOWN])
        if len(new) > _INCIDENTS_SHOWN:
            say("  `framesift events` lists the rest, and `framesift review` plays them.")


def dry_run(result: "DryRun") -> None:
    if result.to_import:
        say(f"Would import {some(result.to_import)}.")
    if result.to_replace:
        say(f"Would discard {some(result.to_replace)}.")
    say(f"Would read {counted(len(result.to_read), 'video')}{': ' * bool(result.to_read)}{some(result.to_read, 3)}")
    if result.to_read:
        room = f"{result.bytes / 1e9:,.1f} GB" if result.bytes >= 1e9 else f"{result.bytes / 1e6:,.1f} MB"
        say(f"That is about {footage(result.footage_seconds)} of footage, and {room} of results.")
        say(f"It would take about {clock(result.seconds)} on this machine alone, and less where the footage is still.")
    say(f"Would skip {result.done:,} done, and {len(result.failed):,} that failed before.")
    if result.passed_over:
        say(f"Would pass over {file_kinds(result.passed_over)}.")
    if result.to_train:
        say(f"Would train {some(result.to_train)}, unless the models are there. The time leaves that out.")
    if result.to_score:
        say(f"Would score {counted(result.to_score, 'video')}.")


def holdings(found: Sequence["Holdings"]) -> None:
    table([(x.video, counted(x.events, "event"), counted(x.marks, "mark"), ", ".join(x.sets)) for x in found])


def watched(incident: "Incident", provisional: bool, as_json: bool) -> None:
    """One line, in one write, since several threads print."""
    facts = incident.as_json() | {"id": incident.id or None, "provisional": provisional}
    time = wall_clock(incident.start_time) or f"{incident.videos[0]} {offset(incident.events[0].start_seconds or 0)}"
    cells = incident.id or "provisional ", f"{incident.peak_score:.2f}", incident.camera, time, incident.reason
    print(f"{dumps(facts, None) if as_json else plain('  '.join(cells))}\n", end="", flush=True)


def incident_table(found: Sequence["Incident"]) -> None:
    def row(each: "Incident") -> tuple[object, ...]:
        first, more = each.events[0], len(each.videos) - 1
        place = f"{first.video} {_stretch(first.start_seconds, first.end_seconds, first.start_frame, first.end_frame)}"
        verdict = ": ".join(filter(None, [each.mark, each.note]))
        cells = each.id, f"{each.peak_score:.2f}", each.camera, wall_clock(each.start_time) or "undated"
        return *cells, place + f" and {counted(more, 'further file')}" * bool(more), each.reason, verdict

    table(list(map(row, found)))


def incidents(found: "Incidents") -> None:
    incident_table(found)
    watched = [f"{camera} {footage(seconds)}" for camera, seconds in found.footage_seconds.items() if seconds]
    where = f" in the footage of {some(watched, 20)}" if watched else ""
    if watched or found:
        say(f"{counted(len(found), 'incident')}{where}. Times are in {found.zone}.")
    if blind := [camera for camera, seconds in found.footage_seconds.items() if not seconds and (watched or not found)]:
        say(f"No footage from {some(blind, 20)}, so nothing is known of what happened there.")


def calibration(result: "Calibration") -> None:
    for camera, seconds in result.cameras.items():
        say(f"Learned the camera '{camera}' from {footage(seconds)}; later runs use that.")
    troubles(result.troubles)
    say(f"{counted(result.events, 'event')} in {result.hours:.2f} h of normal footage with:")
    say(f"--set trace.bias={result.bias:.5f}")


def evaluation(result: "Evaluation") -> None:
    from framesift.evaluation import comparison

    for name, metrics in result.metrics.items():
        say(f"Metrics of '{name}' on {_extent(metrics)}:")
        if not result.comparison or len(result.metrics) <= 3:
            _metrics(metrics)
        for gap in ("missing", "failed", "partial"):
            if metrics[gap]:
                counts = "counted as far as it was read" if gap == "partial" else "left out"
                say(f"  {counted(len(metrics[gap]), 'annotated video')} {gap}, and {counts}: {some(metrics[gap])}")
        if unlisted := metrics["unlisted_normal"]:
            say(f"  Unlisted XD-Violence videos that count as normal: {unlisted} (its test set has 300)")
    if rows := result.comparison:
        say(f"Compared on the {_extent(rows[0])} that all have:")
        table(comparison.cells(rows))
    elif len(result.metrics) > 1:
        say("The score sets have no video in common, so they are not compared.")


def _extent(metrics: dict[str, Any]) -> str:
    return f"{counted(metrics['videos'], 'video')} and {counted(metrics['frames'], 'frame')}"


def _metrics(metrics: dict[str, Any]) -> None:
    from framesift.evaluation.comparison import figure
    from framesift.evaluation.metrics import FURTHER

    def remark(name: str) -> str:
        interval = metrics["intervals"].get(name)
        return (
            f"95%: {figure(interval[0])} to {figure(interval[1])}" if interval else metrics["undefined"].get(name, "")
        )

    table([(name, figure(metrics[name]), remark(name)) for name in (*metrics["intervals"], *FURTHER)])
    if classes := metrics["classes"].items():
        rows = [(name, each["videos"], figure(each["auc"]), figure(each["ap"])) for name, each in classes]
        table([("class", "videos", "auc", "ap"), *rows])


def status(result: "Status") -> None:
    if result.running:
        say(f"A job is running: {result.running}.")
    counts = ", ".join(f"{getattr(result, state):,} {state}" for state in ("ok", "partial", "failed", "pending"))
    say(f"Videos: {counts}; {footage(result.footage_seconds)} of footage.")
    sets = [(f"{kind}/{name}", each) for kind in ("features", "scores") for name, each in getattr(result, kind).items()]
    table([(name, f"{each.done:,} done", f"{each.pending:,} pending", _STALE * each.stale) for name, each in sets])
    if days := sorted({day for own in result.coverage.values() for day in own})[-_DAYS_SHOWN:]:
        say(
            f"Footage on the last days that have any, in {result.timezone}; {counted(result.undated, 'undated video')}:"
        )
        cells = [
            [name, *(footage(own[day]) if day in own else "none" for day in days)]
            for name, own in result.coverage.items()
        ]
        table([["", *days], *cells])
    for cause, videos in result.causes.items():
        say(f"{counted(len(videos), 'video')}: {cause}")
        say(f"  {some(videos)}")
    if result.passed_over:
        say(f"The last job passed over {file_kinds(result.passed_over)}.")
    for files in by_suffix(result.passed_over).values():
        folders = [list(own) for _, own in itertools.groupby(files, posixpath.dirname)]
        for own in folders[:_FOLDERS_SHOWN]:
            say(f"  {posixpath.dirname(own[0])}: {some([posixpath.basename(file) for file in own])}")
        if rest := len(folders[_FOLDERS_SHOWN:]):
            say(f"  and {counted(rest, 'further folder')}; in Python, `framesift.status(OUT).passed_over` has them all")


def hits(found: Sequence["Hit"]) -> None:
    table(
        [
            (
                f"{hit.score:.3f}",
                _stretch(hit.start_seconds, hit.end_seconds, hit.start_frame, hit.end_frame),
                hit.video,
                wall_clock(hit.time) or "",
            )
            for hit in found
        ]
    )

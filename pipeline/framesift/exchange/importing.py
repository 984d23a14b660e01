"""Published .npy features and scores, into the store."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from framesift.arrays import Floats
from framesift.console import Progress, counted, some
from framesift.errors import UsageError
from framesift.exchange.settings import ImportSettings
from framesift.files import locate
from framesift.labels.folders import Files, files_in, inner_name
from framesift.labels.names import VideoNames
from framesift.labels.splits import read_frame_counts
from framesift.sources.source import Source
from framesift.store import FeatureSet, ScoreSet, Store, VideoRow
from framesift.store.features import Timeline, feature_rows
from framesift.store.placing import place_videos
from framesift.store.scores import Explanation, Verdict

MAX_FRAMES = 100_000_000  # in one video: 38 days
_MAX_CROPS = 10
_USUAL_SNIPPET, _USUAL_SEGMENTS = 16, 32
_MOST_MISSING = 256
_LABEL_FILES = ("gt", "gt_segment", "gt_label")  # `export` and the field's code keep these beside features.
_FILE_NAME = re.compile(r"(.+?)(?:__(\d)|_i3d)?\.npy", re.IGNORECASE)


@dataclass(frozen=True)
class _Checked:
    name: str
    files: list[Source]
    shape: tuple[int, ...]
    low: float
    high: float
    fingerprint: str


def import_arrays(store: Store, source: str, settings: ImportSettings) -> int:
    """Import a folder or archive of arrays, and return the number of videos. All is checked before any is written."""
    counts = read_frame_counts(locate(settings.frame_counts)) if settings.frame_counts else {}
    with files_in(source, ".npy") as files:
        arrays = [
            _check(name, group, _load(files, group, settings)) for name, group in _by_video(files.sources).items()
        ]
        if not arrays:
            raise UsageError(f"{source} holds labels only")
        recipe, convert = _feature_recipe(arrays) if settings.kind == "features" else _score_recipe(arrays, settings)
        stored_set = store.features(settings.name) if settings.kind == "features" else store.scores(settings.name)
        recipe |= {"imported_as": settings.name, "frames_per_row": settings.frames_per_row}
        if not settings.replace:
            stored_set.refuse_clash(recipe)
        rows = store.videos.all(update_index=True)
        placed = _place(arrays, rows, counts, settings)
        held = {row.video for row in stored_set.held(rows.values())}
        if settings.replace and (record := stored_set.record()) and not record.imported:
            _refuse_losing(stored_set, held - {row.video for _, row, _ in placed})
        present, ledger = set() if settings.replace else held, store.import_hashes(stored_set)
        imported = {} if settings.replace else ledger.read_json() or {}
        for each, row, timeline in placed:
            entry = [each.fingerprint, int(timeline.edges[-1])]
            if row.video in present and imported.get(row.video) != entry:
                raise UsageError(
                    f"'{settings.name}' has other values or frames for {row.video}; "
                    "choose another --name, or pass --replace"
                )
            imported[row.video] = entry
        if settings.kind == "scores":
            store.drop_metrics(settings.name)
        stored_set.begin(recipe, {}, afresh=settings.replace)
        ledger.write_json(imported)
        with Progress("Importing", len(placed)) as progress:
            for each, row, timeline in placed:
                if rows.get(row.video) != row:
                    store.videos.put(row)
                if row.video not in present:
                    _write(stored_set, row, timeline, convert(_load(files, each.files, settings)))
                progress.advance()
    place_videos(store)
    return len(placed)


def _refuse_losing(stored_set: FeatureSet | ScoreSet, videos: set[str]) -> None:
    if videos:
        raise UsageError(
            f"replacing the {stored_set.noun} '{stored_set.name}' would lose those of {counted(len(videos), 'video')} "
            f"that the import lacks ({some(sorted(videos), 3)}); keep both sets with another --name"
        )


def _by_video(sources: list[Source]) -> dict[str, list[Source]]:
    crops: dict[str, dict[int, Source]] = defaultdict(dict)
    for source in sources:
        match = _FILE_NAME.fullmatch(inner_name(source))
        if source.problem or not match:
            raise UsageError(f"{source.name}: {source.problem or 'not a .npy file'}")
        if match[1].rpartition("/")[2] in _LABEL_FILES:
            continue
        if (other := crops[match[1]].setdefault(int(match[2] or 0), source)) is not source:
            raise UsageError(f"{other.name} and {source.name} are both crop {match[2] or 0} of one video")
    for name, found in crops.items():
        if len(found) > 1 and (lacking := set(range(max(found))) - found.keys()):
            raise UsageError(f"{name}: it has crop {max(found)} but not crop {min(lacking)}")
    return {name: [found[crop] for crop in sorted(found)] for name, found in crops.items()}


def _load(files: Files, group: list[Source], settings: ImportSettings) -> Floats:
    """(rows, crops, width). Scores are one wide."""
    arrays: list[Floats] = []
    for source in group:
        array = files.array(source)
        if settings.kind == "scores" and array.size == max(array.shape, default=1):
            array = array.reshape(-1, 1, 1)
        elif settings.kind == "features" and array.ndim == 2:
            array = array[:, None]
        elif settings.kind == "scores" or array.ndim != 3 or array.shape[1] > _MAX_CROPS:
            expected = "(rows,)" if settings.kind == "scores" else "(rows, width) or (rows, crops, width)"
            raise UsageError(f"{source.name}: its shape is {array.shape}, and {settings.kind} are {expected}")
        if arrays and array.shape != arrays[0].shape:
            raise UsageError(f"{source.name}: its shape differs from that of {group[0].name}")
        if np.abs(array).max() > np.finfo(np.float32).max:
            raise UsageError(f"{source.name}: its values are too large for float32")
        arrays.append(array.astype(np.float32))
    return np.concatenate(arrays, axis=1)


def _check(name: str, files: list[Source], array: Floats) -> _Checked:
    fingerprint = hashlib.sha256(array.tobytes()).hexdigest()[:32]
    return _Checked(name, files, array.shape, float(array.min()), float(array.max()), fingerprint)


def _feature_recipe(arrays: list[_Checked]) -> tuple[dict[str, Any], Callable[[Floats], Floats]]:
    usual = Counter(each.shape[2] for each in arrays).most_common(1)[0][0]
    if odd := next((each for each in arrays if each.shape[2] != usual), None):
        like = next(each for each in arrays if each.shape[2] == usual)
        raise UsageError(f"{odd.files[0].name} is {odd.shape[2]} wide, and {like.files[0].name} is {usual}")
    return {"encoder": "imported", "width": usual}, lambda array: array


def _score_recipe(
    arrays: list[_Checked], settings: ImportSettings
) -> tuple[dict[str, Any], Callable[[Floats], Floats]]:
    outside = next((each for each in arrays if each.low < 0 or each.high > 1), None)
    if outside and not settings.mapping:
        raise UsageError(
            f"{outside.files[0].name}: its scores run from {outside.low:g} to {outside.high:g}, not within 0 to 1; "
            "name a --mapping: sigmoid, minmax (over the whole set) or clip"
        )
    low, high = (
        (min(each.low for each in arrays), max(each.high for each in arrays))
        if settings.mapping == "minmax"
        else (0, 1)
    )

    def convert(array: Floats) -> Floats:
        values = expit(array) if settings.mapping == "sigmoid" else (array - low) / (high - low or 1)
        scores: Floats = values.clip(0, 1).mean(axis=(1, 2))
        return scores

    return {"scorer": "imported", "mapping": settings.mapping, "range": [low, high]}, convert


def _place(
    arrays: list[_Checked], rows: dict[str, VideoRow], counts: dict[str, int], settings: ImportSettings
) -> list[tuple[_Checked, VideoRow, Timeline]]:
    """Arrays join the stored videos of the same name, so that sets can be combined and compared."""
    readable = [row for row in rows.values() if row.status != "failed"]
    names = [each.name for each in arrays]
    matched = VideoNames(readable, readable).match(f"{name}.npy" for name in names if name not in rows)
    known = {name: row for name in names if (row := matched.get(f"{name}.npy") or rows.get(name))}
    listed = [VideoRow(name, name, "ok", "", count, fingerprint=str(count)) for name, count in counts.items()]
    with_count = {name: row.frames for name, row in VideoNames(listed, listed).match(names).items()}
    if counts and not with_count:
        raise UsageError(f"{settings.frame_counts} lists none of these videos, which have names like '{names[0]}'")
    if _are_segments(arrays, known, settings):
        with_count = {name: row.frames for name, row in known.items()} | with_count
    placed: dict[str, tuple[_Checked, VideoRow, Timeline]] = {}
    for each in arrays:
        row = known.get(each.name)
        if row and row.status == "failed":
            raise UsageError(f"{each.files[0].name}: the stored video {row.video} failed; import into another OUT")
        row = row or VideoRow(each.name, each.files[0].uri, "ok", "imported", fingerprint=each.fingerprint)
        timeline = _timeline(each, row, with_count.get(each.name), settings)
        row = replace(row, frames=max(row.frames, int(timeline.edges[-1])))
        first = placed.setdefault(row.video, (each, row, timeline))[0]
        if first.fingerprint != each.fingerprint:
            raise UsageError(
                f"{first.files[0].name} and {each.files[0].name} differ, and both match the video {row.video}"
            )
    return list(placed.values())


def _are_segments(arrays: list[_Checked], known: dict[str, VideoRow], settings: ImportSettings) -> bool:
    """Whether every video has the same number of rows however long it is, so that each row is an equal share."""
    lengths, frames = {each.shape[0] for each in arrays}, {row.frames for row in known.values()}
    if len(lengths) > 1 or settings.frames_per_row != _USUAL_SNIPPET or settings.missing:
        return False
    fits = all(abs(min(lengths) * _USUAL_SNIPPET - count) <= _USUAL_SNIPPET for count in frames)
    return not fits and (lengths == {_USUAL_SEGMENTS} or max(frames) - min(frames) > 2 * _USUAL_SNIPPET)


def _check_fit(arrays: _Checked, frames: int, row: VideoRow, settings: ImportSettings) -> None:
    """Rows that fall short could lack either end. Only a dropped last snippet says which."""
    short, snippet = row.frames - frames, max(_USUAL_SNIPPET, settings.frames_per_row)
    facts = f"{arrays.files[0].name}: its {arrays.shape[0]:,} rows would cover {frames:,} frames"
    facts += f", and {row.video} has {row.frames:,}"
    if short < -snippet or short > (_MOST_MISSING if settings.missing else snippet):
        raise UsageError(f"{facts}; check --frames-per-row, or pass --frame-counts or --missing")
    is_padded = row.imported and row.frames % _USUAL_SNIPPET == 0  # Its length may be that of whole snippets.
    if short > 0 and settings.frames_per_row == 1 and frames % _USUAL_SNIPPET and not (settings.missing or is_padded):
        raise UsageError(f"{facts}; pass --missing start, as models that predict a frame need, or --missing end")


def _timeline(arrays: _Checked, row: VideoRow, count: int | None, settings: ImportSettings) -> Timeline:
    length = arrays.shape[0]
    frames = count or length * settings.frames_per_row
    if frames > MAX_FRAMES:
        raise UsageError(f"{arrays.files[0].name}: it would cover {frames:,} frames; the limit is {MAX_FRAMES:,}")
    edges = np.rint(np.linspace(0, frames, length + 1)).astype(np.int64)
    # A count may correct a length that an earlier import had to guess from its number of snippets.
    if row.frames and not (count and row.imported and row.frames % _USUAL_SNIPPET == 0):
        _check_fit(arrays, frames, row, settings)
    if settings.missing == "start":  # The first row stands for those frames too.
        edges[1:] += max(0, row.frames - frames)
    if row.imported or not row.fps:
        return Timeline(edges)
    edges = edges.clip(max=row.frames)
    seconds = np.arange(edges[-1] + 1) / row.fps
    for start, end in row.pauses or ():
        seconds[seconds > start - 0.5 / row.fps] += end - start
    return Timeline(edges, seconds)


def _write(stored_set: FeatureSet | ScoreSet, row: VideoRow, timeline: Timeline, array: Floats) -> None:
    if isinstance(stored_set, ScoreSet):
        stored_set.write(row, Verdict(timeline, array, 0.5, lambda _: Explanation("an imported score of 0.5 or more")))
        return
    crops, width = array.shape[1:]
    writer = stored_set.writer(row.video, crops)
    for first in range(0, len(array), 256):
        some = array[first : first + 256].reshape(-1, width)
        writer.add(feature_rows(row.video, timeline.part(first, first + 256), crops, {"embedding": some}))
    writer.commit()

"""Stored features, in the layouts that the field's code bases train on."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from framesift.arrays import Flags, Floats, runs
from framesift.console import Brief, Progress, counted, some
from framesift.errors import UsageError
from framesift.evaluation.reduction import frame_labels
from framesift.evaluation.selection import select
from framesift.exchange.target import ExportFolder
from framesift.files import Location, locate
from framesift.hashing import digest
from framesift.labels.folders import load_annotations, load_labels, load_split
from framesift.labels.names import VideoNames, classes_in_name, path_parts, stem, xd_label
from framesift.labels.settings import EvaluationSettings
from framesift.scorers.feature_choice import require
from framesift.store import Store, VideoRow
from framesift.store.recipes import Recipe

Layout = Literal["pel4vad", "rtfm", "vadclip"]
_ROW_FRAMES = 16  # All three code bases repeat each score this often.
_RTFM_WIDTH = 2048
_VADCLIP_TEST_CROP = 5  # Its list for UCF-Crime names the mirrored centre, and that for XD-Violence the centre.
_EXPECTED: dict[Layout, dict[str, tuple[Any, ...]]] = {
    "pel4vad": {"encoder": ("i3d",), "crops": (10, 5)},
    "rtfm": {"encoder": ("i3d",), "crops": (10,)},
    "vadclip": {"encoder": ("clip",), "crops": (10,), "frame": ("first",), "model": ("ViT-B-16-quickgelu",)},
}


@dataclass(frozen=True)
class ExportRequest:
    features: tuple[str, ...]
    split: str | None
    train_split: str | None
    annotations: str | None
    evaluation: EvaluationSettings
    replace: bool


@dataclass(repr=False)
class Export(Brief):
    """What `export` wrote."""

    videos: int
    lists: list[str]
    warnings: list[str] = field(default_factory=list)


def export(store: Store, request: ExportRequest, layout: Layout, to: str) -> Export:
    if len(request.features) != 1:
        raise UsageError("name one feature set to export with --features")
    record, target = require(store.feature_records(), request.features[0]), locate(to)
    feature_set, everything = store.features(request.features[0]), list(store.videos.all().values())
    feature_set.refuse_thinned()
    copies = {(stem(row.video), row.fingerprint): row for row in reversed(feature_set.held(everything))}
    rows = sorted(copies.values(), key=lambda row: row.video)
    is_anomalous = _labelling(request.train_split, rows, everything)
    parts, absent = _parts(request, rows, everything, is_anomalous)
    result = Export(sum(map(len, parts.values())), [], _surprises(layout, record.recipe))
    result.warnings += [f"{counted(len(absent), 'listed video')} without features: {some(absent)}"] if absent else []
    names, lengths = _file_stems(rows), {}
    folder = ExportFolder(target)
    listed = {part: [row.video for row in members] for part, members in parts.items()}
    folder.claim(
        digest([layout, feature_set.address, feature_set.version(), listed, repr(replace(request, replace=False))]),
        {names[row.video]: _class_name(row.video) for members in parts.values() for row in members},
        [_list_name(layout, part) for part in parts] + list(_truth_files(layout) if request.annotations else ()),
        request.replace,
    )
    with Progress("Exporting", result.videos) as progress:
        for part, members in parts.items():
            entries = []
            for row in members:
                with feature_set.open(row.video) as features:
                    array = features.array()
                    frames = np.diff(features.timeline.edges)
                array = array[:-1] if request.evaluation.drop_tail and frames[-1] < frames[0] else array
                lengths[row.video] = len(array)
                files = _files(layout, part, names[row.video], row.video, array)
                for path, values in files.items():
                    _save(target / path, values)
                entries += [(path, row.video) for path in _listed(layout, part, row.video, list(files))]
                progress.advance()
            result.lists.append(_write_list(target, layout, part, entries))
    if layout == "rtfm" and lengths and (width := array.shape[2]) != _RTFM_WIDTH:
        result.warnings.append(
            f"RTFM's model.py is written for {_RTFM_WIDTH} values, which --feature-size does not change; for these, "
            f"also put {width} in place of each {_RTFM_WIDTH} there, but for conv_5's input channels"
        )
    if layout == "rtfm" and "train" in parts:
        anomalous = sum(is_anomalous(row) for row in parts["train"])
        result.warnings.append(
            f"RTFM's dataset.py cuts train.list at a fixed line; here the first {anomalous} are anomalous"
        )
    if request.annotations:
        truth = _ground_truth(request, parts["test"], everything, lengths)
        arrays = (np.concatenate(list(truth.values())).astype(np.float32), *_segments_and_classes(truth))
        for name, values in zip(_truth_files(layout), arrays, strict=False):
            _save(target / name, values)
        if layout == "vadclip" and any(len(set(_codes(video))) > 1 for video in truth):
            result.warnings.append("gt_label.npy gives all of a video's intervals the first class in its name")
    folder.finish()
    return result


def _labelling(train_split: str | None, rows: list[VideoRow], everything: list[VideoRow]) -> Callable[[VideoRow], bool]:
    """By the training list's labels, if it has any, and otherwise by a video's name."""
    labels: dict[str, bool] = {}
    with suppress(UsageError):
        listed = load_labels(train_split) if train_split else {}
        labels = {row.video: listed[name] for name, row in VideoNames(rows, everything).match(listed).items()}
    return lambda row: labels.get(row.video, classes_in_name(row.video) != ())


def _parts(
    request: ExportRequest, rows: list[VideoRow], everything: list[VideoRow], is_anomalous: Callable[[VideoRow], bool]
) -> tuple[dict[str, list[VideoRow]], list[str]]:
    """The test videos in their list's order, the training videos with the anomalous first, and names with no video."""
    if request.annotations and not request.split:
        raise UsageError("gt.npy follows the order of the test list, so --annotations needs --split")
    names, listed, absent = VideoNames(rows, everything), {}, []
    for part, path in {"test": request.split, "train": request.train_split}.items():
        if path:
            found = names.match(wanted := load_split(path))
            listed[part] = list({row.video: row for row in found.values()}.values())
            absent += [name for name in wanted if name not in found]
    if not listed:
        return {"all": rows}, []
    tested = {row.video for row in listed.get("test", [])}
    train = listed.get("train", [row for row in rows if row.video not in tested])
    return listed | {"train": sorted(train, key=lambda row: not is_anomalous(row))}, absent


def _surprises(layout: Layout, recipe: Recipe) -> list[str]:
    if recipe["encoder"] == "imported":
        return [f"these features were imported, so whether they suit {layout} is unknown"]
    expected = _EXPECTED[layout] | {"snippet_frames": (_ROW_FRAMES,), "fps": (None,)}
    return [
        f"{layout} expects {key}={values[0]}, and these features have {recipe[key]}"
        for key, values in expected.items()
        if recipe.get(key, values[0]) not in values
    ]


def _file_stems(rows: list[VideoRow]) -> dict[str, str]:
    """A video's own name, with its folders too where two videos share one."""
    uses, stems = Counter(stem(row.video).casefold() for row in rows), {}
    for row in rows:
        shared = uses[stem(row.video).casefold()] > 1
        plain = "_".join([*path_parts(row.video)[:-1], stem(row.video)]) if shared else stem(row.video)
        safe = re.sub(r"[\x00-\x1f]", "_", plain).encode()[-200:].decode(errors="ignore")
        stems[row.video] = f"{safe}-{digest(row.video)[:8]}" if shared or safe != plain else safe
    return stems


def _class_name(video: str) -> str:
    classes = classes_in_name(video)
    return xd_label(video) or ("Unlabelled" if classes is None else classes[0] if classes else "Normal")


def _files(layout: Layout, part: str, name: str, video: str, array: Floats) -> dict[str, Floats]:
    if layout == "rtfm":
        return {f"{name}_i3d.npy": array}
    folder = f"{_class_name(video)}/" if layout == "vadclip" else "" if part == "all" else f"{part}/"
    bare_first = layout == "pel4vad" and classes_in_name(video) is not None and not xd_label(video)  # UCF-Crime
    return {
        f"{folder}{name}{'' if bare_first and not crop else f'__{crop}'}.npy": array[:, crop]
        for crop in range(array.shape[1])
    }


def _listed(layout: Layout, part: str, video: str, files: list[str]) -> list[str]:
    if (layout, part) != ("vadclip", "test"):
        return files
    return [files[0 if xd_label(video) or len(files) <= _VADCLIP_TEST_CROP else _VADCLIP_TEST_CROP]]


def _truth_files(layout: Layout) -> tuple[str, ...]:
    return ("gt.npy", "gt_segment.npy", "gt_label.npy") if layout == "vadclip" else ("gt.npy",)


def _list_name(layout: Layout, part: str) -> str:
    return f"{part}.{'csv' if layout == 'vadclip' else 'list'}"


def _write_list(target: Location, layout: Layout, part: str, entries: list[tuple[str, str]]) -> str:
    file, text = target / _list_name(layout, part), io.StringIO()
    if layout == "vadclip":
        lines = [(f"{target}/{path}", _class_name(video)) for path, video in entries]
        csv.writer(text, lineterminator="\n").writerows([("path", "label"), *lines])
    else:  # PEL4VAD puts its own prefix before each line
        text.writelines(f"{path if layout == 'pel4vad' else target / path}\n" for path, _ in entries)
    file.write_bytes(text.getvalue().encode())
    return file.uri


def _ground_truth(
    request: ExportRequest, rows: list[VideoRow], everything: list[VideoRow], lengths: dict[str, int]
) -> dict[str, Flags]:
    assert request.annotations
    selection = select(
        load_annotations(request.annotations, request.evaluation), [row.video for row in rows], rows, everything
    )
    annotations = {row.video: annotation for row, annotation in selection.videos.values()}
    return {
        row.video: frame_labels(lengths[row.video] * _ROW_FRAMES, None, annotations[row.video], row.status == "ok")
        for row in rows
    }


def _codes(video: str) -> list[str]:
    return [code for code in _class_name(video).split("-") if code != "0"]


def _segments_and_classes(truth: dict[str, Flags]) -> tuple[Any, Any]:
    """For VadCLIP's detection mAP: a list for each video. A normal one is a single segment of the class A."""
    segments, classes = np.empty(len(truth), object), np.empty(len(truth), object)
    for place, (video, labels) in enumerate(truth.items()):
        segments[place] = runs(labels).tolist() or [[0, len(labels)]]
        classes[place] = [_codes(video)[0] if labels.any() else "A"] * len(segments[place])
    return segments, classes


def _save(file: Location, array: Floats) -> None:
    with file.writing() as path, path.open("wb") as sink:
        np.save(sink, array)

"""Reading results as a user would, and making small stores."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet

from framesift.store import Store, VideoRow
from framesift.store.features import Timeline, feature_rows
from framesift.store.scores import Explanation, Verdict

ORDER = ("video", "snippet", "crop", "frame", "start_frame")


def read(folder):
    filesystem, path = pyarrow.fs.FileSystem.from_uri(folder) if isinstance(folder, str) else (None, folder)
    table = pyarrow.dataset.dataset(path, filesystem=filesystem).to_table()
    return table.sort_by([(name, "ascending") for name in ORDER if name in table.column_names])


def rows(folder):
    return {row["video"]: row for row in read(folder).to_pylist()}


def column(folder, name, video=None):
    table = read(folder)
    return np.array((table.filter(pa.compute.field("video") == video) if video else table)[name].to_pylist())


def cosines(first, second):
    return (first * second).sum(axis=-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)


def assert_same_features(first, second):
    first, second = read(first), read(second)
    vectors = [name for name in ("embedding", "tokens") if name in first.column_names]
    assert first.drop_columns(vectors).to_pylist() == second.drop_columns(vectors).to_pylist()
    for name in vectors:
        np.testing.assert_allclose(first[name].to_pylist(), second[name].to_pylist(), atol=2e-3, rtol=1e-3)


def plain_bytes(file):
    """With a Parquet file's compression undone."""
    data = file.read_bytes()
    return repr(pyarrow.parquet.read_table(file).to_pylist()).encode() if data.startswith(b"PAR1") else data


def finished(out):
    return len(list(out.glob("videos/*.parquet")))


def modified(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.parquet")}


def save_arrays(folder, arrays):
    for name, array in arrays.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / name, array, allow_pickle=array.dtype == object)
    return folder


def add_video(store, video, frames, fps=25, **facts):
    row = {
        "uri": video,
        "status": "ok",
        "stamp": "0",
        "fingerprint": video,
        "fps": fps,
        "seconds": frames / fps,
    } | facts
    store.videos.put(VideoRow(video, frames=frames, **row))


def store_with_scores(out, scores, name="model", reason="because", threshold=0.5, **facts):
    """`scores` maps each video to one score for each frame, at 25 frames a second."""
    store = Store.open(str(out), create=True)
    store.scores(name).begin({"scorer": "made up"}, {})
    for video, values in scores.items():
        if not store.videos.folder.file(video).stat():
            add_video(store, video, len(values), **facts)
        timeline = Timeline(np.arange(len(values) + 1), np.arange(len(values) + 1) / 25)
        kind = video.rpartition("/")[2][:4]
        store.scores(name).write(
            VideoRow(video, video, "ok", ""),
            Verdict(timeline, np.array(values), threshold, lambda _, kind=kind: Explanation(reason, kind)),
        )
    return store


def add_features(store, name, recipe, video, **vectors):
    """One crop, 16 frames a snippet at 32 frames a second."""
    length = len(vectors["embedding"])
    store.features(name).begin(recipe, {})
    add_video(store, video, 16 * length, fps=32)
    writer = store.features(name).writer(video, 1)
    timeline = Timeline(16 * np.arange(length + 1), np.arange(16 * length + 1) / 32)
    for first in range(0, length, 1024):
        writer.add(
            feature_rows(
                video,
                timeline.part(first, first + 1024),
                1,
                {key: values[first : first + 1024] for key, values in vectors.items()},
            )
        )
    writer.commit()


def assert_same_results(first, second):
    """Every table of two runs, but for where the videos were read from."""

    def both(table, *dropped):
        return [
            read(out / table if isinstance(out, Path) else f"{out}/{table}").drop_columns(list(dropped))
            for out in (first, second)
        ]

    assert pa.Table.equals(*both("videos", "uri", "stamp", "source"))
    assert pa.Table.equals(*both("features/paced", "embedding"))
    assert pa.Table.equals(*both("scores/novelty", "score"))
    assert pa.Table.equals(*both("events/novelty", "peak_score"))
    assert cosines(*(np.array(table["embedding"].to_pylist()) for table in both("features/paced"))).min() > 0.99999
    np.testing.assert_allclose(*(table["score"] for table in both("scores/novelty")), atol=1e-3)

"""Real videos, real weights and other people's right answers."""

import json
import shutil
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import framesift
from tests.support import footage, processes, tables

JOBS = Path(__file__).parents[1] / "jobs"


@pytest.fixture
def reference(data):
    return np.load(data / "ucf-crime/reference_features_RoadAccidents017.npz")


def test_a_zip_in_a_bucket_gives_scores_and_metrics_in_the_bucket(data, s3, bucket, tmp_path):
    videos = sorted((data / "ucf-crime/videos").iterdir())
    with zipfile.ZipFile(tmp_path / "ucf.zip", "w") as archive:
        for video in videos:
            archive.write(video, video.name)
    s3.put_file(str(tmp_path / "ucf.zip"), f"{bucket}/ucf.zip")
    annotations = data / "ucf-crime/Temporal_Anomaly_Annotation.txt"
    done = processes.framesift("run", f"{bucket}/ucf.zip", "--out", f"{bucket}/out", "--annotations", annotations)
    assert "286 annotated videos missing" in done.stdout

    s3.get(f"{bucket}/out", str(out := tmp_path / "out"), recursive=True)
    counts = duckdb.sql(
        f"select video, count(*), count(distinct frame), max(frame) + 1 from '{out}/scores/trace/*.parquet' group by 1"
    )
    frames = {f"ucf.zip/{video.name}": len(footage.decoded(video)) for video in videos}
    assert {video: set(numbers) for video, *numbers in counts.fetchall()} == {
        video: {count} for video, count in frames.items()
    }
    for table in ("videos", "features/clip", "scores/trace", "events/trace"):
        assert (
            len(duckdb.sql(f"from '{out}/{table}/*.parquet'").fetchall())
            == len(tables.read(f"{bucket}/out/{table}"))
            > 0
        )
    assert not [path for path in out.rglob("*") if path.is_file() and b"testsecret" in path.read_bytes()]

    labels, scores = [], []
    for name, _, start, end, *_ in map(str.split, annotations.read_text().splitlines()):
        if (video := f"ucf.zip/{name}") in frames:
            labels += [int(start) <= frame < int(end) for frame in range(frames[video])]
            scores += tables.column(out / "scores/trace", "score", video).tolist()
    metrics = json.loads((out / "metrics/trace.json").read_text())
    assert (metrics["videos"], metrics["auc"]) == (4, pytest.approx(roc_auc_score(labels, scores)))

    peaks = dict(duckdb.sql(f"select video, max(score) from '{out}/scores/trace/*.parquet' group by 1").fetchall())
    calm = max(peak for video, peak in peaks.items() if "Normal" in video)
    assert calm < min(0.5, *(peak for video, peak in peaks.items() if "Normal" not in video))


def test_fights_stand_out_with_no_training(data, tmp_path):
    framesift.run(data / "fights", tmp_path, report={"pictures": 0, "clips": 0})
    peaks = duckdb.sql(
        f"select video like '%/fight/%', max(score) from '{tmp_path}/scores/trace/*.parquet' group by video"
    )
    is_fight, peak = map(np.array, zip(*peaks.fetchall(), strict=True))
    assert roc_auc_score(is_fight, peak) >= 0.9
    assert (peak[~is_fight] >= 0.5).mean() <= 0.2
    assert (peak[is_fight] >= 0.5).mean() >= 0.7


def test_features_equal_the_reference_codes(data, reference, real_i3d, tmp_path):
    video = data / "ucf-crime/videos/RoadAccidents017_x264.mp4"
    settings = ["--set", f"i3d.weights={real_i3d}", "--set", "clip.fit=crop", "--set", "clip.frame=first"]
    processes.framesift("extract", video, "--out", tmp_path, "--encoder", "clip", "--encoder", "i3d", *settings)
    clip, i3d = (tables.column(tmp_path / "features" / name, "embedding") for name in ("clip", "i3d"))
    assert tables.cosines(clip, reference["clip_centre_crop"][::2]).min() > 0.999
    framesift.extract(video, tmp_path, encoders="clip", name="whole")
    whole_frames = tables.column(tmp_path / "features/whole", "embedding")
    assert tables.cosines(whole_frames[:15], reference["clip_whole_frame"][1::2]).min() > 0.999
    assert tables.cosines(i3d[:15], reference["i3d_centre_crop"]).min() > 0.999


def test_ten_crops_equal_the_reference_codes_in_order(data, reference, real_i3d, tmp_path):
    first_snippet = footage.decoded(data / "ucf-crime/videos/RoadAccidents017_x264.mp4")[:16]
    video = footage.encode(tmp_path / "a.mkv", first_snippet, (320, 240), "ffv1", pix_fmt="bgr0", format="matroska")
    framesift.extract(video, tmp_path / "out", encoders="i3d", i3d={"weights": real_i3d, "crops": 10})
    crops = tables.column(tmp_path / "out/features/i3d", "embedding")
    assert tables.cosines(crops, reference["i3d_first_snippet_ten_crops"]).min() > 0.999


def test_ped2_as_its_authors_ship_it(data, tmp_path, cheap, monkeypatch):
    (test := tmp_path / "UCSD_Anomaly_Dataset.v1p2/UCSDped2/Test").mkdir(parents=True)
    shutil.copy(data / "incidents/ped2/UCSDped2.m", test)
    for video in data.glob("incidents/ped2/*.mp4"):
        for suffix, shade in {"": lambda x: x, "_gt": lambda x: x.point(lambda level: 255 * (level > 128))}.items():
            (folder := test / f"{video.stem}{suffix}").mkdir()
            for number, picture in enumerate(footage.decoded(video)[: 12 if suffix else None], start=1):
                shade(Image.fromarray(picture).convert("L")).save(folder / f"{number:03}.{'bmp' if suffix else 'tif'}")
    monkeypatch.chdir(tmp_path)
    (theirs,) = framesift.run(
        job=JOBS / "ucsd.yaml", report={"clips": 0, "pictures": 0}, **cheap
    ).evaluation.metrics.values()
    (plain,) = framesift.evaluate("out/ucsd-ped2", data / "incidents/ped2/annotations.txt").metrics.values()
    assert (theirs["videos"], theirs["frames"], theirs["anomalous_frames"]) == (12, 2010, 1648)
    assert (theirs["auc"], theirs["roc"]) == (plain["auc"], plain["roc"])


def test_one_job_takes_shanghaitech_from_import_to_a_comparison(data, tmp_path, monkeypatch):
    monkeypatch.chdir(data / "shanghaitech")
    result = framesift.run(out=tmp_path, job=JOBS / "shanghaitech.yaml", trm={"epochs": 3, "members": 1}).evaluation
    assert {row["name"] for row in result.comparison} == {"seed-0", "seed-1", "seed-2", "linear"}
    assert (result.metrics["linear"]["frames"], result.metrics["linear"]["auc"]) == (
        141_870,
        pytest.approx(0.91, abs=2e-3),
    )

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import framesift
from tests.support import processes, tables
from tests.support.tables import add_video, save_arrays, store_with_scores

HIT = [0.1] * 50 + [0.9] * 50
CALM = [0.2] * 100


@pytest.fixture
def evaluate(tmp_path):
    def run(annotations, split=None, **settings):
        (tmp_path / "truth.txt").write_text(annotations)
        (tmp_path / "split.txt").write_text(split or "")
        return framesift.evaluate(
            tmp_path / "out", tmp_path / "truth.txt", split=split and tmp_path / "split.txt", **settings
        )

    return run


def test_labels_join_by_name_and_gaps_are_named(tmp_path, evaluate):
    store = store_with_scores(
        tmp_path / "out", {"z/Normal_Videos_1.mp4": CALM, "a/Arson1.mp4": HIT, "a/Arson2.mp4": [1] * 9}
    )
    add_video(store, "a/Arson3.mp4", 0, status="failed", error="empty")
    store_with_scores(tmp_path / "out", {"a/Arson5.mp4": HIT[:60]}, status="partial")
    result = evaluate(
        "Arson/ARSON1 Arson 50 100\nArson3.mp4 Arson 1 2\nArson4.mp4 Arson 1 2\n"
        "Arson5 Arson 50 900\nNormal_Videos_1.mp4"
    )
    metrics = json.loads((tmp_path / "out/metrics/model.json").read_text())
    assert [metrics[key] for key in ("auc", "far", "videos", "frames")] == [1, 0, 3, 260]
    assert [metrics[key] for key in ("missing", "failed", "partial")] == [
        ["Arson4.mp4"],
        ["a/Arson3.mp4"],
        ["a/Arson5.mp4"],
    ]
    assert metrics["protocol"]["interval_ends"] == "exclusive"
    assert not result.complete
    printed = processes.framesift(
        "evaluate", tmp_path / "out", "--annotations", tmp_path / "truth.txt", expect=3
    ).stdout
    assert "1 annotated video missing, and left out: Arson4.mp4" in printed


def test_copies_count_once_and_namesakes_need_their_folder(tmp_path, evaluate):
    store_with_scores(tmp_path / "out", {"one/a.mp4": HIT, "two/a.mp4": HIT}, fingerprint="same")
    store_with_scores(tmp_path / "out", {"cam1/b.mp4": HIT, "cam2/b.mp4": CALM, "cam3/c.mp4": CALM})
    metrics = evaluate("a.mp4 50 100\ncam1/b.mp4 50 100\ncam2/b Normal\ncam3/b.mp4 1 2\ncam1/c.mp4 1 2").metrics[
        "model"
    ]
    assert (metrics["auc"], metrics["videos"], metrics["missing"]) == (1, 3, ["cam3/b.mp4", "cam1/c.mp4"])
    with pytest.raises(framesift.UsageError, match=r"could be cam1/b\.mp4 or cam2/b\.mp4"):
        evaluate("b.mp4 50 100")


def test_xd_violence_normals_count_unless_the_store_holds_training_videos(tmp_path, evaluate):
    store_with_scores(tmp_path / "out", {"a.1_label_G-0-0.mp4": HIT, "b.2_label_A.mp4": CALM})
    assert evaluate("a.1_label_G-0-0 50 100").metrics["model"]["videos"] == 2
    store_with_scores(tmp_path / "out", {"c_label_B1-0-0.mp4": HIT, "d_label_A.mp4": HIT})
    with pytest.raises(framesift.UsageError, match="pass --split"):
        evaluate("a.1_label_G-0-0 50 100")
    metrics = evaluate("a.1_label_G-0-0 50 100", split="a.1_label_G-0-0.mp4\nb.2_label_A").metrics["model"]
    assert (metrics["videos"], metrics["far"]) == (2, 0)


def test_seconds_follow_the_timestamps_and_masks_work_too(tmp_path, evaluate):
    store_with_scores(tmp_path / "out", {"a.mp4": HIT})
    metrics = evaluate("video,start,end\na.mp4,0:02,0:03\na.mp4,0:03,0:04").metrics["model"]
    assert (metrics["anomalous_frames"], metrics["f1"], metrics["far"]) == (50, 1, None)
    assert metrics["undefined"]["far"] == "no video is normal"
    masks = save_arrays(tmp_path / "masks", {"a.npy": np.arange(100) >= 75})
    assert framesift.evaluate(tmp_path / "out", masks).metrics["model"]["anomalous_frames"] == 25


@pytest.mark.parametrize("annotation", ["a.mp4 500 900", "a.mp4 1600 Arson 1 2", "video,start_s,end_s\na.mp4,50,100"])
def test_scores_that_cannot_fit_are_an_error(tmp_path, evaluate, annotation):
    store_with_scores(tmp_path / "out", {"a.mp4": HIT})
    with pytest.raises(framesift.UsageError, match="but its scores cover"):
        evaluate(annotation)


def test_score_sets_are_ranked_on_their_common_frames(tmp_path, evaluate):
    store_with_scores(tmp_path / "out", {"a": HIT, "b": CALM, "c": HIT}, "good")
    store_with_scores(tmp_path / "out", {"a": HIT[::-1][:96], "b": CALM}, "bad")
    result = evaluate("a 50 100\nb Normal\nc 50 100")
    table = pq.read_table(tmp_path / "out/metrics/comparison.parquet").to_pylist()
    assert [(row["name"], row["frames"], row["auc_difference"]) for row in table] == [
        ("good", 196, 0),
        ("bad", 196, -1),
    ]
    assert result.metrics["good"]["frames"] == 300
    assert "| bad | 0.0000 |" in (tmp_path / "out/metrics/comparison.md").read_text()


def test_new_scores_are_never_answered_from_the_last_evaluation(tmp_path, evaluate):
    store_with_scores(tmp_path / "out", {"a": HIT})
    assert evaluate("a 50 100").metrics["model"]["auc"] == 1
    store_with_scores(tmp_path / "out", {"a": HIT[::-1]})
    assert evaluate("a 50 100").metrics["model"]["auc"] == 0


def test_published_xd_violence_scores_give_the_published_figures(tmp_path, data):
    framesift.import_scores(data / "xd-violence/published_scores.zip", tmp_path, "published")
    expected = {
        "videos": 800,
        "frames": 2_330_384,
        "anomalous_frames": 537_805,
        "auc": 0.66561,
        "ap_trapezoid": 0.35370,
    }
    expected |= {"ap": 0.35373, "anomaly_auc": 0.59549, "far": 0.05029}
    for name in ("annotations.txt", "annotations_padded.txt"):
        metrics = framesift.evaluate(tmp_path, data / "xd-violence" / name).metrics["published"]
        assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=5e-6)
    assert len(tables.read(tmp_path / "scores/published")) == 2_330_384


def test_namesakes_whose_folders_disagree_never_mix(tmp_path):
    out, truth, split = tmp_path / "out", tmp_path / "truth.txt", tmp_path / "split.txt"
    store_with_scores(out, {"tuesday/cam/0001.mp4": [0, 0, 1, 1], "other.mp4": [0, 1]})
    truth.write_text("monday/cam/0001.mp4 0 2\nother.mp4 1 2")
    assert framesift.evaluate(out, truth).metrics["model"]["missing"] == ["monday/cam/0001.mp4"]
    store_with_scores(out, {"monday/cam/0001.mp4": [1, 1, 0, 0]})
    truth.write_text("monday/cam/0001.mp4 0 2\ntuesday/cam/0001.mp4 2 4")
    split.write_text("tuesday/cam/0001.mp4")
    metrics = framesift.evaluate(out, truth, split=split).metrics["model"]
    assert (metrics["videos"], metrics["auc"]) == (1, 1)
    split.write_text("cam/0001.mp4")
    with pytest.raises(framesift.UsageError, match=r"could be monday/cam/0001\.mp4 or tuesday"):
        framesift.evaluate(out, truth, split=split)
    with pytest.raises(framesift.UsageError, match="score takes no split"):
        framesift.score(out, split=split)

import numpy as np
import pytest
from sklearn import metrics as oracle
from sklearn.preprocessing import minmax_scale

from framesift.evaluation import comparison, ranking
from framesift.evaluation.metrics import Tally
from framesift.evaluation.reduction import reduce_video
from framesift.labels.annotations import Annotation
from framesift.labels.settings import EvaluationSettings


def measure(videos, **settings):
    """`videos` holds (scores, intervals), or (scores, intervals, classes)."""
    protocol = EvaluationSettings(**settings)
    tally = Tally(sum(len(scores) for scores, *_ in videos), protocol)
    for number, (scores, intervals, *classes) in enumerate(videos):
        annotation = Annotation(f"{number:03}", "", tuple(intervals), classes=tuple(classes))
        tally.add(annotation.name, reduce_video(np.array(scores, np.float32), None, annotation, protocol))
    return tally.measure()


def random_videos(seed, count=None):
    """With ties, tiny videos, and now and then only one class."""
    random = np.random.default_rng(seed)
    levels, share = random.choice([1, 2, 7, 10**6]), 0.5 if count else random.choice([0, 0.5, 0.5, 1])
    videos = []
    for _ in range(count or random.integers(1, 8)):
        length = random.choice([1, 2, 17, 90])
        start = 0 if seed % 7 == 0 else random.integers(length)
        intervals = [(start, length if seed % 7 == 0 else random.integers(start, length) + 1)] * int(
            random.random() < share
        )
        scores = (random.random(length) + 0.3 * labels_of(length, intervals)).clip(0, 1)
        videos.append((np.float32(np.round(scores * levels) / levels), intervals))
    return videos


def labels_of(length, intervals):
    return np.array([any(start <= frame < end for start, end in intervals) for frame in range(length)])


def auc(labels, scores):
    return oracle.roc_auc_score(labels, scores) if len(set(labels)) == 2 else None


def expected_of(videos):
    by_video = [labels_of(len(scores), intervals) for scores, intervals in videos]
    labels, scores = np.concatenate(by_video), np.concatenate([scores for scores, _ in videos])
    anomalous = np.concatenate([np.full(len(each), each.any()) for each in by_video])
    precision, recall, _ = oracle.precision_recall_curve(labels, scores) if labels.any() else (None,) * 3
    segments = [
        (each[at : at + 16].mean() >= 0.5, np.float32(video[0][at : at + 16].mean(dtype=float)))
        for each, video in zip(by_video, videos, strict=True)
        for at in range(0, len(each), 16)
    ]
    own = [auc(each, video[0]) for each, video in zip(by_video, videos, strict=True) if len(set(each)) == 2]
    return {
        "auc": auc(labels, scores),
        "ap": oracle.average_precision_score(labels, scores) if labels.any() else None,
        "ap_trapezoid": oracle.auc(recall, precision) if labels.any() else None,
        "f1": oracle.f1_score(labels, scores >= 0.5) if labels.any() else None,
        "far": None if anomalous.all() else (scores[~anomalous] >= 0.5).mean(),
        "anomaly_auc": auc(labels[anomalous], scores[anomalous]),
        "macro_auc": np.mean(own) if own else None,
        "normalised_auc": auc(labels, np.concatenate([np.float32(minmax_scale(x.astype(float))) for x, _ in videos])),
        "video_auc": auc([each.any() for each in by_video], [scores.max() for scores, _ in videos]),
        "segment_auc": auc(*zip(*segments, strict=True)),
    }


@pytest.mark.parametrize("seed", range(60))
def test_metrics_equal_scikit_learns(seed, monkeypatch):
    monkeypatch.setattr(ranking, "_CHUNK", 13)  # so that ties straddle chunks
    videos = random_videos(seed)
    found, expected = measure(videos, resamples=0).values, expected_of(videos)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    assert {name for name, value in expected.items() if value is None} <= found["undefined"].keys()


def test_intervals_equal_a_plain_bootstrap_over_videos():
    videos, random = random_videos(3, count=40), np.random.default_rng(5)
    plain = [expected_of([videos[each] for each in random.integers(40, size=40)]) for _ in range(30)]
    for name, interval in measure(videos, resamples=30, seed=5).values["intervals"].items():
        assert interval == pytest.approx(np.quantile([each[name] for each in plain], [0.025, 0.975]), abs=1e-6)


def test_detections_are_matched_by_overlap():
    scores = np.zeros(100)
    scores[10:20], scores[40:44], scores[46:52], scores[80:85] = 0.9, 0.8, 0.6, 0.7
    found = measure([(scores, [(10, 20), (40, 52)])]).values
    # 0.8 overlaps the second interval by 1/3 and takes it; over 1/3 it goes to 0.6, the fourth detection, at 1/2.
    assert found["segment_ap_by_overlap"] == {"0.1": 1, "0.2": 1, "0.3": 1, "0.4": 0.75, "0.5": 0.75}
    assert found["segment_map"] == pytest.approx(0.9)


def test_a_class_is_measured_on_its_own_videos():
    classes = measure([([0.1, 0.9], [(1, 2)], "fire"), ([0.9, 0.1], [(1, 2)], "fall"), ([1, 1], [])]).values["classes"]
    assert {name: each["auc"] for name, each in classes.items()} == {"fall": 0, "fire": 1}


def test_the_tail_can_be_dropped():
    assert measure([(np.zeros(40), [(0, 5)]), (np.zeros(7), [])], drop_tail=True).values["frames"] == 32


def test_differences_are_paired():
    videos = random_videos(3, count=40)
    same_order = [(scores / 2, intervals) for scores, intervals in videos]
    reversed_order = [(1 - scores, intervals) for scores, intervals in videos]
    first, second, last = comparison.compare(
        {"c": measure(reversed_order), "a": measure(videos), "b": measure(same_order)}
    )
    assert [first["name"], second["name"], last["name"]] == ["a", "b", "c"]
    assert (second["auc_difference_low"], second["auc_difference_high"]) == pytest.approx((0, 0))
    assert last["auc_difference"] == pytest.approx(1 - 2 * first["auc"])
    assert last["auc_difference_low"] < last["auc_difference"] < last["auc_difference_high"] < 0

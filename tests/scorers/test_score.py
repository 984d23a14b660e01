import json

import pytest

import framesift
from framesift.store import Store
from tests.support import footage, tables
from tests.support.tables import column


def test_the_sample_fire_is_the_one_event_and_is_explained(demo):
    (event,) = tables.read(demo.out / "events/trace").to_pylist()
    assert (event["video"], event["end_seconds"]) == ("footage/car_fire.mp4", pytest.approx(16))
    assert 6.5 < event["start_seconds"] < 10
    assert event["kind"] in ("fire", "arson", "explosion")
    assert event["normal_sentences"][0] in event["reason"]
    scores = tables.read(demo.out / "scores/trace").to_pylist()
    assert [(row["frame"], row["seconds"]) for row in scores] == [
        (n, pytest.approx(n / 15)) for n in [*range(240), *range(120)]
    ]
    assert [row["frame"] for row in scores if row["anomalous"]] == list(range(event["start_frame"], 240))
    for line in (event["reason"], "cut_off.mp4: no moov atom", "Limited by", str(demo.out / "report/index.html")):
        assert line in demo.stdout
    assert [line.partition(":")[0] for line in demo.stderr.splitlines() if "bank" not in line] == ["Extracting"] * 2 + [
        "Scoring"
    ] * 2


def test_a_videos_scores_do_not_depend_on_the_other_videos(demo, demo_copy):
    store = Store.open(str(demo_copy))
    store.erase({"footage/quiet_street.mp4"})
    framesift.score(demo_copy, name="alone")
    assert (
        column(demo_copy / "scores/alone", "score").tolist()
        == column(demo.out / "scores/trace", "score", "footage/car_fire.mp4").tolist()
    )


def test_a_sweep_ends_in_one_table_and_a_users_bank_gives_the_reasons(demo_copy, tmp_path):
    (tmp_path / "bank.txt").write_text("anomalous:\na blazing vehicle\nnormal:\nan empty road\n")
    (tmp_path / "truth.csv").write_text("video,start,end\ncar_fire,0:08,0:16\nquiet_street,,")
    sweep = {"trace.smoothing_seconds": [0, 30], "trace.bias": [0.0]}
    result = framesift.run(
        out=demo_copy, annotations=tmp_path / "truth.csv", sweep=sweep, trace={"bank": tmp_path / "bank.txt"}
    )
    assert [row["name"] for row in result.evaluation.comparison] == [
        f"trace_smoothing_seconds-{n}_bias-0.0" for n in (0, 30)
    ]
    assert result.evaluation.comparison[0]["auc"] > 0.99
    assert result.top_events[0]["reason"] == 'anomaly: more like "a blazing vehicle" than "an empty road"'
    assert "trace_smoothing_seconds-30_bias-0.0" in (demo_copy / "metrics/comparison.md").read_text()


def test_calibrating_on_footage_silences_it_and_no_more(demo, demo_copy):
    bias = framesift.calibrate(demo.footage / "car_fire.mp4", demo_copy, events_per_hour=0).bias
    framesift.score(demo_copy, name="calibrated", trace={"bias": bias})
    assert 0.49 < column(demo_copy / "scores/calibrated", "score").max() < 0.5


def test_untrained_fusion_scores_exactly_as_clip_alone(tmp_path, tiny_clip, seeded_timesformer):
    out, settings = tmp_path / "out", tiny_clip | {"timesformer.weights": seeded_timesformer}
    framesift.run(footage.noisy(tmp_path / "a.mp4", 200), out, encoders=["clip", "timesformer"], **settings)
    variants = {"untrained": {"fusion.epochs": 0}, "trained": {"fusion.epochs": 20}}
    framesift.run(out=out, train=True, variants=variants)
    alone, untrained, trained = (column(out / "scores" / name, "score").tolist() for name in ("trace", *variants))
    assert alone == untrained != trained


def test_raw_videos_go_through_i3d_training_and_scoring(tmp_path, seeded_i3d):
    """What is anomalous here is flicker, which a model of motion can learn from a few videos."""

    def film(path, seed, flicker):
        still = footage.decoded(footage.noisy(path, 1, seed=seed))[0]
        footage.encode(path, [255 - still if n in flicker and n % 2 else still for n in range(24)], (160, 120))

    for seed in range(8):
        film(tmp_path / f"train/{seed}.mp4", seed // 2, range(8, 16) if seed % 2 else ())
    film(tmp_path / "new/a.mp4", 0, range(16, 24))
    (tmp_path / "labels.csv").write_text("video,label\n" + "".join(f"{seed},{seed % 2}\n" for seed in range(8)))
    framesift.extract(
        tmp_path / "train", tmp_path / "out", encoders="i3d", snippet_frames=8, i3d={"weights": seeded_i3d}
    )
    framesift.train_trm(
        tmp_path / "out", model=tmp_path / "model", train_split=tmp_path / "labels.csv", trm={"smoothing_seconds": 0}
    )

    result = framesift.run(tmp_path / "new", tmp_path / "elsewhere", model=tmp_path / "model")
    assert [(event["start_frame"], event["end_frame"]) for event in result.top_events] == [(16, 24)]
    recipes = (
        json.loads((tmp_path / out / "recipes/features/i3d.json").read_text())["recipe"] for out in ("out", "elsewhere")
    )
    assert next(recipes) == next(recipes)

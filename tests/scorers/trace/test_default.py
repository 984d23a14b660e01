"""The default detector, from footage to events. Real weights are used wherever a sentence has to match."""

import json

import numpy as np
import pytest

import framesift
from tests.support import footage, tables
from tests.support.tables import column, modified

FIRE = "footage/car_fire.mp4"
NO_MEDIA = {"report": {"pictures": 0, "clips": 0}}


def events(out, name=None):
    return framesift.open(out).events(name).to_pylist()


def test_an_event_says_where_it_is_and_the_default_stays_within_its_passes(demo):
    (event,) = events(demo.out)
    left, top, right, bottom = event["box"]
    assert (left < 250 / 480 < right, top < 150 / 270 < bottom) == (True, True)
    assert (right - left) * (bottom - top) < 0.7
    passes = sum(len(column(demo.out / "features" / name, "snippet", FIRE)) for name in ("clip", "motion"))
    assert passes == 1.25 * 2 * 16


@pytest.mark.parametrize(("fps", "size"), [(1, (480, 270)), (5, (320, 180)), (120, (480, 270))])
def test_the_frame_rate_does_not_decide(demo, tmp_path, fps, size):
    frames = footage.decoded(demo.footage / "car_fire.mp4")[60:210]
    pictures = (frames[15 * number // fps] for number in range(10 * fps))
    footage.encode(tmp_path / "a.mp4", pictures, size, options={"preset": "ultrafast", "crf": "28"}, fps=fps)
    (event,) = framesift.run(tmp_path / "a.mp4", tmp_path / "out", **NO_MEDIA).top_events
    assert (3.4 <= event["start_seconds"] <= 6, event["end_seconds"]) == (True, pytest.approx(10))
    assert event["kind"] in ("arson", "explosion")


def test_a_concern_is_found_in_stored_features_and_is_remembered(demo, demo_copy, tmp_path):
    features, concern = modified(demo_copy / "features"), "a cartoon drawing of a blue car"
    assert framesift.score(demo_copy, concerns=[concern, "a pallet tipped over"]).scored == 2
    kinds = {(event["video"], event["kind"]) for event in events(demo_copy)}
    assert ("footage/quiet_street.mp4", concern) in kinds
    assert "a pallet tipped over" not in {kind for _, kind in kinds}
    assert framesift.score(demo_copy).scored == 0
    assert framesift.score(demo_copy, concerns=[]).scored == 2
    assert (events(demo_copy), modified(demo_copy / "features")) == (events(demo.out), features)


def test_kinds_can_be_left_out(demo_copy):
    with pytest.raises(framesift.UsageError, match="no kind 'fyre' to leave out; the bank has fire"):
        framesift.score(demo_copy, leave_out="fyre")
    framesift.score(demo_copy, leave_out="Fire")
    assert not {event["kind"] for event in events(demo_copy)} & {"arson", "explosion"}


def test_an_ignored_area_silences_its_camera_alone_until_it_is_dropped(demo, tmp_path):
    frames, out = footage.decoded(demo.footage / "car_fire.mp4")[180:], tmp_path / "out"
    for camera in ("gate", "yard"):
        footage.encode(tmp_path / f"cctv/{camera}/a.mp4", frames, (480, 270), fps=15)

    def run(**settings):
        result = framesift.run(tmp_path / "cctv", out, **NO_MEDIA, **settings)
        return result.extraction.extracted, sorted(event["video"].split("/")[1] for event in events(out))

    assert run() == (2, ["gate", "yard"])
    whole_pictures = modified(out / "features/clip")
    assert run(**{"cameras.gate.ignore": [[0.1, 0, 1, 1]]}) == (1, ["yard"])
    assert run() == (0, ["yard"])
    assert run(cameras={"gate": {}}) == (1, ["gate", "yard"])
    assert modified(out / "features/clip") == whole_pictures


def test_a_calibration_is_kept_and_rescores_only_its_camera(tmp_path, tiny_clip, capsys):
    out, settings = tmp_path / "out", tiny_clip | NO_MEDIA
    for name, frames in {"gate/normal": 140, "gate/later": 20, "yard/normal": 20}.items():
        footage.noisy(tmp_path / f"cctv/{name}.mp4", frames, seed=frames, fps=2)
    framesift.run(tmp_path / "cctv", out, **settings)
    before, features = framesift.open(out).scores().to_pylist(), modified(out / "features")
    found = framesift.calibrate([tmp_path / "cctv/gate/normal.mp4", tmp_path / "cctv/yard"], out)
    assert found.cameras == {"gate": 70}
    assert "yard: 10 s is too little to learn from" in capsys.readouterr().err
    after = framesift.open(out).scores().to_pylist()
    assert {old["video"] for old, new in zip(before, after, strict=True) if old != new} == {
        "cctv/gate/normal.mp4",
        "cctv/gate/later.mp4",
    }
    assert column(out / "scores/trace", "score", "cctv/gate/normal.mp4").max() < 0.5
    assert list(json.loads((out / "recipes/scores/trace.json").read_text())["recipe"]["tailoring"]["cameras"]) == [
        "gate"
    ]
    assert (framesift.run(tmp_path / "cctv", out).scoring.scored, modified(out / "features")) == (0, features)
    framesift.score(out, name="other")
    assert framesift.open(out).scores("other").to_pylist() == after


def test_extract_then_score_equals_run_and_so_do_spans(tmp_path, tiny_clip):
    video = footage.noisy(tmp_path / "a.mp4", 600)
    framesift.run(video, tmp_path / "run", **tiny_clip, **NO_MEDIA)
    extraction = framesift.extract(video, tmp_path / "steps", span_seconds=8, **tiny_clip)
    framesift.score(tmp_path / "steps")
    assert sum(extraction.tasks_by_node.values()) == 3
    for name in ("clip", "motion"):
        tables.assert_same_features(*(tmp_path / out / "features" / name for out in ("run", "steps")))
    np.testing.assert_allclose(
        *(column(tmp_path / out / "scores/trace", "score") for out in ("run", "steps")), atol=0.01
    )


def test_a_thinned_set_never_passes_for_the_full_one(tmp_path, tiny_clip, capsys):
    video, out = footage.noisy(tmp_path / "a.mp4", 100), tmp_path / "out"
    framesift.run(video, out, **tiny_clip, **NO_MEDIA)
    for command in (
        lambda: framesift.extract(video, out, encoders="clip"),
        lambda: framesift.run(video, out, encoders="clip"),
        lambda: framesift.export(out, "vadclip", tmp_path / "export", features="clip"),
        lambda: framesift.train_trm(out, features="clip", model=tmp_path / "model"),
    ):
        with pytest.raises(framesift.UsageError, match=r"thinned.*--encoder clip.*--replace"):
            command()
    framesift.run(video, out, encoders="clip", replace=True, **NO_MEDIA)
    assert column(out / "features/clip", "start_frame").tolist() == list(range(0, 100, 16))
    again = framesift.run(video, out, **NO_MEDIA)
    assert (again.extraction.extracted, again.scoring.scored) == (0, 0)
    assert "whole pictures only" not in capsys.readouterr().err


def test_clip_by_name_is_the_full_set_alone_and_one_line_says_how_to_do_better(tmp_path, tiny_clip, capsys):
    video, out = footage.noisy(tmp_path / "a.mp4", 40), tmp_path / "out"
    framesift.run(video, out, encoders="clip", **tiny_clip, **NO_MEDIA)
    assert (framesift.open(out).feature_sets, len(tables.read(out / "features/clip"))) == (["clip"], 3)
    assert capsys.readouterr().err.count("whole pictures only") == 1
    framesift.run(video, out, replace=True, **NO_MEDIA)
    assert (framesift.open(out).feature_sets, len(tables.read(out / "features/clip"))) == (["clip", "motion"], 3)


def test_imported_clip_features_score(demo, tmp_path):
    np.save(tmp_path / "a.npy", column(demo.out / "features/clip", "embedding", FIRE))
    framesift.import_features(tmp_path / "a.npy", tmp_path / "out", "clip", frames_per_row=60)
    framesift.score(tmp_path / "out")
    assert [event["end_frame"] for event in events(tmp_path / "out")] == [480]

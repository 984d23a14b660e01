"""The example package, installed by pip, through every door that the built-in encoders and scorers have."""

import json
from pathlib import Path

import numpy as np
import pytest

import framesift
from framesift import plugins as registry
from tests.support import footage, processes, tables


@pytest.fixture
def video(tmp_path):
    """Black, but white during the fourth of its six snippets."""
    pictures = (np.full((120, 160, 3), 255 * (48 <= number < 64), np.uint8) for number in range(96))
    return footage.encode(tmp_path / "a.mp4", pictures, (160, 120))


def test_plugins_take_flags_and_job_files_and_keep_their_recipes(video, tmp_path, plugins):
    out = tmp_path / "out"
    (tmp_path / "job.yaml").write_text("thumbnail: {side: 2}")
    flags = ["--encoder=thumbnail", "--scorer=novelty", "--set=novelty.distance=0.5", "--job", tmp_path / "job.yaml"]
    processes.framesift("run", video, "--out", out, *flags)
    np.testing.assert_allclose(
        tables.column(out / "features/thumbnail", "embedding")[2:4], [[-1] * 12, [1] * 12], atol=0.02
    )
    np.testing.assert_allclose(
        tables.column(out / "scores/novelty", "score")[::16], [0, 0, 0, 2 / 2.5, 0, 0], atol=0.01
    )
    assert json.loads((out / "recipes/scores/novelty.json").read_text())["recipe"]["novelty"]["distance"] == 0.5

    again = framesift.run(video, out, scorer="novelty")
    assert (again.extraction.extracted, again.scoring.scored, again.events) == (0, 0, 1)
    with pytest.raises(framesift.UsageError, match="side: 2 there, 3 here"):
        framesift.run(video, out, scorer="novelty", thumbnail={"side": 3})


def test_a_sweep_covers_a_plugins_settings(video, tmp_path, plugins):
    framesift.run(video, tmp_path / "out", scorer="novelty", sweep={"novelty.distance": [1, 3]})
    assert [len(framesift.open(tmp_path / "out").events(f"novelty_distance-{each}")) for each in (1, 3)] == [1, 0]


def test_a_plugin_scorer_reads_a_built_in_encoders_features(video, tmp_path, plugins, tiny_clip):
    result = framesift.run(video, tmp_path / "out", encoders="clip", scorer="novelty", **tiny_clip)
    assert framesift.open(tmp_path / "out").feature_sets == ["clip"]
    assert (result.scoring.scored, tables.column(tmp_path / "out/scores/novelty", "score").argmax()) == (1, 48)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"thumbnail.sides": 2}, r"unknown setting thumbnail\.sides"),
        ({"novelty.distance": -1}, r"novelty\.distance=-1: Input should be greater than 0"),
        ({"novelties.distance": 1}, "unknown setting novelties"),
        ({"scorer": "mine"}, "there is no scorer 'mine'; the scorers are .*novelty"),
        ({"scorer": "broken"}, "'broken' .* cannot be imported: ModuleNotFoundError"),
        ({"scorer": "wrong"}, "is not a subclass of Scorer"),
        ({"scorer": "report"}, "has the name of a setting"),
        ({"scorer": "trm"}, "are both the scorer 'trm'"),
    ],
)
def test_a_bad_plugin_or_setting_is_named(tmp_path, plugins, monkeypatch, request, settings, message):
    novelty = "framesift_example.novelty:Novelty"
    processes.announce(
        tmp_path, f"[framesift.scorers]\nbroken=gone:X\nwrong=os:sep\nreport={novelty}\ntrm={novelty}", "bad"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._announced.cache_clear()
    request.addfinalizer(registry._announced.cache_clear)
    with pytest.raises(framesift.UsageError, match=message):
        framesift.score(tmp_path, **settings)


def test_the_examples_stay_short():
    files = list((Path(__file__).parents[1] / "examples/plugins/framesift_example").glob("[!_]*.py"))
    assert [len(file.read_text().splitlines()) < 40 for file in files] == [True, True]

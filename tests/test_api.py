import subprocess
import sys

import numpy as np
import pytest

import framesift
from tests.support import footage, tables

PROGRAM = """
import framesift
framesift.run("in", "out", encoders=["i3d"], i3d={"crops": 10}, report={"clips": 0}).extraction.extracted + 1
framesift.run("in", "out", encoders="i3d", features="i3d", variants={"a": {"trace.k": 1}})
framesift.run("in", "out", i3d={"crops": 3})
framesift.score("out", nmae="strict")
framesift.open("out").embeddings(7)
"""


def test_a_type_checker_knows_the_settings(tmp_path):
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--cache-dir", tmp_path, "-c", PROGRAM]
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-torch.*,transformers.*,ray.*,av.*]\nfollow_imports = skip")
    printed = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    assert [line.split(":")[1] for line in printed.splitlines() if ": error:" in line] == ["5", "6", "7"], printed


def test_dir_lists_the_functions_and_a_star_import_keeps_the_built_in_open():
    assert {"run", "open", "import_scores"} <= set(dir(framesift))
    exec("from framesift import *", names := {})
    assert ("run" in names, "open" in names) == (True, False)


def test_results_fit_a_screen(tmp_path, cheap):
    for number in range(30):
        (tmp_path / f"{'long ' * 40}{number}.mp4").touch()
    footage.noisy(tmp_path / "a.mp4", 200)
    (truth := tmp_path / "truth.txt").write_text("a.mp4 10 100")
    result = framesift.run(tmp_path, tmp_path / "out", annotations=truth, sweep={"novelty.distance": [0.1, 1]}, **cheap)
    for each in (result, result.evaluation, framesift.status(tmp_path / "out"), framesift.open(tmp_path / "out")):
        assert 30 < len(repr(each)) < 24 * 80
    assert "extracted=1," in repr(result)


def test_open_gives_the_tables_that_any_reader_finds_and_writes_nothing(demo):
    before, results = {path: path.stat().st_mtime_ns for path in demo.out.rglob("*")}, framesift.open(demo.out)
    for found, folder in [
        (results.videos(), "videos"),
        (results.features(), "features/clip"),
        (results.scores("trace"), "scores/trace"),
        (results.events(), "events/trace"),
    ]:
        assert found.to_pylist() == tables.read(demo.out / folder).to_pylist()
    video = "footage/car_fire.mp4"
    np.testing.assert_array_equal(
        results.embeddings(video), tables.column(demo.out / "features/clip", "embedding", video)
    )
    assert len(results.scores(videos=video)) == 240
    with pytest.raises(framesift.UsageError, match=r"have no video 'car_fire\.mp4'"):
        results.embeddings("car_fire.mp4")
    with pytest.raises(framesift.UsageError, match="no scores 'trm'; OUT has trace"):
        results.events("trm")
    assert before == {path: path.stat().st_mtime_ns for path in demo.out.rglob("*")}

"""A store and a model that commit bd142be wrote from the sample footage. Only the quiet street's file is left."""

import json
import tarfile
from pathlib import Path

import duckdb
import numpy as np
import pytest

import framesift
from framesift.store import migration, schemas
from tests.support import tables
from tests.support.tables import modified

TABLES = ["videos", "features/clip", "features/mine"]
TABLES += [f"{table}/{name}" for table in ("scores", "events") for name in ("trace", "theirs", "trm")]


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "results"


def contents(out):
    return {table: tables.read(out / table) for table in TABLES}


def assert_holds(rows, earlier):
    assert rows.select(earlier.column_names).to_pylist() == earlier.to_pylist()


def assert_upgraded(out, before):
    assert json.loads((out / "framesift.json").read_text()) == {"format_version": schemas.FORMAT_VERSION}
    for table, rows in contents(out).items():
        assert_holds(rows, before[table])
    for table, schema in {"videos": schemas.VIDEOS, "events/trace": schemas.EVENTS}.items():
        assert duckdb.sql(f"from '{out}/{table}/*.parquet'").columns == schema.names
        assert len(duckdb.sql(f"from '{out}/{table}/*.parquet'").fetchall()) == len(before[table])


def test_reading_commands_work_on_it_as_it_is(old, tmp_path):
    before, stored, results = modified(old), contents(old), framesift.open(old)
    for table in TABLES:
        kind, _, name = table.partition("/")
        assert_holds(getattr(results, kind)(*filter(None, [name])), stored[table])
    status = framesift.status(old)
    assert (status.ok, status.failed, {name: each.done for name, each in status.scores.items()}) == (
        2,
        1,
        {"theirs": 1, "trace": 2, "trm": 2},
    )
    assert framesift.export(old, "rtfm", tmp_path / "export", features="clip").videos == 2
    assert framesift.search(old, "a car on fire")[0].video == "footage/car_fire.mp4"
    assert modified(old) == before
    assert json.loads((old / "framesift.json").read_text()) == {"format_version": 1}


def test_a_job_upgrades_it_whole_also_across_a_kill(old, monkeypatch):
    def dying(*arguments, write=migration.write_parquet):
        write(*arguments)
        raise KeyboardInterrupt

    before = contents(old)
    with monkeypatch.context() as patch:
        patch.setattr(migration, "write_parquet", dying)
        with pytest.raises(KeyboardInterrupt):
            framesift.score(old)
    assert json.loads((old / "framesift.json").read_text())["format_version"] > 1  # The old release keeps out.
    assert len(framesift.open(old).videos()) == 3
    assert framesift.score(old).scored == 0
    assert_upgraded(old, before)


def test_its_recipes_and_its_model_give_the_same_scores_again(old):
    before = {name: tables.column(old / "scores" / name, "score") for name in ("trace", "trm")}
    for name in before:
        for file in (old / "scores" / name).iterdir():
            file.unlink()
    assert framesift.score(old).scored == framesift.score(old, model=old.parent / "model").scored == 2
    for name, scores in before.items():
        np.testing.assert_allclose(tables.column(old / "scores" / name, "score"), scores, atol=1e-4)


def test_its_footage_is_recognised_in_a_new_place(old):
    result = framesift.run(old.parent / "footage", old)
    assert (result.extraction.extracted, result.scoring.scored, result.events) == (0, 0, 1)


def test_it_gets_the_better_detector_as_one_line_says_and_expired_videos_keep_scores(old, capsys):
    framesift.run(old.parent / "footage", old)
    assert "`framesift run SOURCE --out OUT --replace`" in capsys.readouterr().err
    features = modified(old / "features/clip")
    result = framesift.run(old.parent / "footage", old, replace=True)
    assert (result.scoring.scored, [event["video"] for event in result.top_events]) == (2, ["footage/car_fire.mp4"])
    assert (modified(old / "features/clip"), list(tables.rows(old / "features/motion"))) == (
        features,
        ["footage/quiet_street.mp4"],
    )


def test_it_gains_cameras_without_its_footage(old):
    assert [each.camera for each in framesift.events(old)] == ["footage"]
    framesift.score(old)
    assert set(tables.read(old / "videos")["camera"].to_pylist()) == {"footage"}
    assert tables.read(old / "events/trace")["camera"].to_pylist() == ["footage"]

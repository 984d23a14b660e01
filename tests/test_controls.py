"""Looking before a run, choosing part of an archive, results for programs, and forgetting."""

import json
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

import framesift
from framesift.cli import app
from framesift.runtime import platforms
from tests.support import footage, processes, tables

NAMES = ["gate/2026-03-01/100000.mp4", "gate/2026-03-01/230000.mp4", "gate/2026-03-02/010000.mp4"]
NAMES += ["yard/2026-03-02/001000.mkv", "yard/undated.mp4"]


@pytest.fixture
def cctv(tmp_path):
    for seed, name in enumerate(NAMES):
        footage.noisy(tmp_path / "cctv" / name, 50, seed=seed)
    return tmp_path / "cctv"


def everything(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def as_json(*arguments, status=0):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == status
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("choice", "places"),
    [
        ({"include": "gate"}, [0, 1, 2]),
        ({"include": ["*.mkv", "2026-03-01"], "exclude": "1*.mp4"}, [1, 3]),
        ({"exclude": "gate", "limit": 1}, [3]),
        ({"since": "2026-03-02"}, [1, 2, 3]),  # Until it has been read, the file before midnight may reach past it.
        ({"since": "2026-03-01 23:00", "until": "2026-03-01"}, [1]),
    ],
)
def test_part_of_an_archive_is_chosen(cctv, tmp_path, cheap, choice, places):
    planned = framesift.dry_run(cctv, tmp_path / "out", **cheap, **choice)
    result = framesift.extract(cctv, tmp_path / "out", **cheap, **choice)
    assert planned.to_read == list(tables.rows(tmp_path / "out/videos")) == [f"cctv/{NAMES[n]}" for n in places]
    assert sum(result.left_out.values()) == len(NAMES) - len(places)


def test_choosing_never_removes_results(cctv, tmp_path, cheap):
    framesift.run(cctv, out := tmp_path / "out", **cheap)
    before = tables.modified(out)
    assert framesift.run(cctv, out, since="2026-03-02", **cheap).extraction.videos == 2
    with pytest.raises(framesift.UsageError, match="would lose those of 2 videos"):
        framesift.run(cctv, out, include="gate", replace=True, thumbnail={"side": 3}, **cheap)
    with pytest.raises(framesift.UsageError, match="left out 5 videos by --include"):
        framesift.run(cctv, out, include="door", **cheap)
    assert tables.modified(out) == before


def test_a_dry_run_changes_nothing_and_foretells_the_run(cctv, tmp_path, cheap):
    (cctv / "notes.txt").write_text("a")
    (cctv / "broken.mp4").write_text("b")
    first = framesift.dry_run(cctv, out := tmp_path / "out", **cheap)
    assert not out.exists()
    result = framesift.run(cctv, out, **cheap)
    stored = sum(file.stat().st_size for file in out.glob("[vfse]*/**/*.parquet"))
    assert first.footage_seconds == pytest.approx(result.extraction.footage_seconds, rel=0.05)
    assert first.bytes == pytest.approx(stored, rel=0.5)
    assert first.seconds > 0
    (cctv / NAMES[0]).rename(cctv / "moved.mp4")
    footage.noisy(cctv / NAMES[1], 75)
    shutil.make_archive(cctv / "more", "gztar", footage.noisy(tmp_path / "more/a.mp4", 25, seed=9).parent)
    before = everything(tmp_path)
    second = as_json("run", cctv, "--out", out, "--dry-run", "--encoder=thumbnail", "--scorer=novelty")
    assert everything(tmp_path) == before
    assert (second["to_read"], second["done"]) == ([f"cctv/{NAMES[1]}", "cctv/more.tar.gz/a.mp4"], 4)
    assert (second["failed"], second["passed_over"]) == (["cctv/broken.mp4"], [str(cctv / "notes.txt")])
    result = framesift.run(cctv, out, **cheap)
    assert (result.extraction.extracted, result.scoring.scored) == (2, second["to_score"])
    assert second["footage_seconds"] == pytest.approx(4, rel=0.05)


def test_every_command_takes_json():
    def commands(group):
        for each in group.commands.values():
            yield from commands(each) if hasattr(each, "commands") else [each]

    assert [x.name for x in commands(typer.main.get_command(app)) if "as_json" not in {y.name for y in x.params}] == []


def test_results_as_json_and_old_failures_in_the_exit_status(cctv, tmp_path, plugins):
    (cctv / "broken.mp4").write_text("b")
    (truth := tmp_path / "truth.txt").write_text("undated.mp4 10 20")
    job = [cctv, "--out", out := tmp_path / "out", "--encoder=thumbnail"]
    result = as_json("run", *job, "--scorer=novelty", "--annotations", truth, status=3)
    assert (result["extraction"]["extracted"], result["troubles"][0]["video"]) == (5, "cctv/broken.mp4")
    assert as_json("evaluate", out, "--annotations", truth) == result["evaluation"]
    assert as_json("extract", *job)["extracted"] == as_json("score", out, "--scorer=novelty")["scored"] == 0
    assert as_json("extract", *job, "--set=count_old_failures=true", status=3)["troubles"][0]["new"]
    assert as_json("mark", out, result["new_incidents"][0]["id"], "confirmed")["mark"] == "confirmed"
    assert Path(as_json("report", out)["report"]).exists()
    assert as_json("export", out, "--features=thumbnail", "--layout=rtfm", "--to", tmp_path / "to")["videos"] == 5
    assert as_json("prune", out) == []
    assert processes.framesift("--version").stdout == f"framesift {version('framesift')}\n"


def test_a_forgotten_video_leaves_no_trace_and_stays_away(cctv, tmp_path, tiny_clip):
    (secret := cctv / "yard/private.mp4").write_bytes((cctv / NAMES[4]).read_bytes() + b"\0" * 8)
    settings = tiny_clip | {"trace.bias": -1}
    (truth := tmp_path / "truth.txt").write_text("private.mp4 10 20")
    framesift.run(cctv, out := tmp_path / "out", annotations=truth, **settings)
    (incident,) = [each for each in framesift.events(out) if "private" in each.videos[0]]
    framesift.mark(out, incident.id, "confirmed", note="a private matter")
    framesift.search(out, "anything")
    before = everything(out)
    sets = ["scores/trace", "features/clip", "features/motion"]
    assert as_json("forget", out, secret) == [{"video": "cctv/yard/private.mp4", "sets": sets, "events": 1, "marks": 1}]
    assert everything(out) == before
    with pytest.raises(framesift.UsageError, match="nothing was erased"):
        framesift.forget(out, ["private.mp4", "other.mp4"], delete=True)
    framesift.forget(out, "private.mp4", delete=True)
    assert not [x for x in out.rglob("*") if x.is_file() and b"private" in tables.plain_bytes(x)]
    assert len(list(out.glob("features/*/*.parquet"))) == 2 * len(NAMES)
    assert not [hit for hit in framesift.search(out, "anything") if "private" in hit.video]
    secret.rename(cctv / "renamed.mp4")
    footage.noisy(secret, 30, seed=77)  # The recorder uses the name again.
    result = framesift.run(cctv, out, **settings).extraction
    assert (result.extracted, result.footage_seconds, sum(result.left_out.values())) == (1, 1.2, 1)
    assert framesift.run(cctv, out, recall=True, **settings).extraction.extracted == 1


def test_ray_client_is_refused_before_any_work(cctv, tmp_path):
    with pytest.raises(framesift.UsageError, match="Ray Client"):
        framesift.run(cctv, tmp_path / "out", address="ray://127.0.0.1:10001")
    assert not (tmp_path / "out").exists()


def test_systems_that_would_fail_midway_are_refused_with_the_way_out(tmp_path, monkeypatch):
    for package, folder in {"faiss": ".dylibs", "torch": "lib"}.items():
        (tmp_path / package / folder).mkdir(parents=True)
        (tmp_path / package / folder / "libomp.dylib").touch()
        monkeypatch.delitem(sys.modules, package, raising=False)
        (tmp_path / package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    for system, way_out in {"win32": "WSL", "darwin": "conda-forge"}.items():
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", system)
            with pytest.raises(framesift.FramesiftError, match=way_out):
                platforms.require_supported()
    (tmp_path / "faiss/.dylibs/libomp.dylib").unlink()
    monkeypatch.setattr(sys, "platform", "darwin")
    platforms.require_supported()

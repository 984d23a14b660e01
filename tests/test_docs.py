"""What the README and docs/ tell people to type."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest
from typer.testing import CliRunner

from framesift.cli import app
from tests.support.processes import check_usage
from tools import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    return [part.strip().removeprefix(".venv/bin/") for line in lines for part in line.split("&&")]


@pytest.mark.usefixtures("plugins")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_on_the_sample_footage_run_and_the_others_parse(page, demo, tmp_path, monkeypatch, seeded_i3d):
    shutil.copytree(demo.out, tmp_path / "demo/results")
    (tmp_path / "demo/footage").symlink_to(demo.footage)
    (tmp_path / "jobs").symlink_to(ROOT / "jobs")
    (tmp_path / "rgb_imagenet.pt").symlink_to(seeded_i3d)
    monkeypatch.chdir(tmp_path)
    for command in commands(page):
        if command.startswith("printf "):
            subprocess.run(command, shell=True, check=True)
        elif command.startswith("framesift ") and " demo/" in command:
            result = CliRunner().invoke(app, shlex.split(command, comments=True)[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{command}\n{result.output}"
        elif command.startswith("framesift "):
            check_usage(command)
    for program in blocks(page, "python"):
        exec(program, {})
    for query in blocks(page, "sql"):
        assert duckdb.sql(query).fetchall()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()


def test_generated_files_are_fresh():
    stale = [path for path, text in reference.files().items() if (ROOT / path).read_text() != text]
    assert not stale, "run python -m tools.reference"


def test_ci_ends_with_the_readmes_test_command():
    (command,) = [block.strip() for block in blocks(ROOT / "README.md", "sh") if "pytest" in block]
    assert (ROOT / ".ci/run").read_text().strip().endswith(f"\n{command}")

"""jobs/ and cluster/, as far as they can be checked without their data sets and platforms."""

import json
import os
import re
import subprocess
from importlib import resources
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

from framesift.job import Job
from framesift.stages.recipes import needed_features
from framesift.store import Store
from tests.support.processes import check_usage

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("file", sorted(ROOT.glob("jobs/*.yaml")), ids=lambda file: file.name)
def test_a_job_files_variants_differ_and_its_command_parses(file, monkeypatch):
    monkeypatch.chdir(ROOT)
    variants = [job.model_dump_json(exclude={"name"}) for job in Job.load(file).expand()]
    assert len(set(variants)) == len(variants)
    (command,) = re.findall(r"#   (framesift .*)", file.read_text())
    assert f"--job jobs/{file.name}" in command
    check_usage(command)


def test_the_window_table_extracts_each_window_once(tmp_path, seeded_timesformer):
    jobs = Job.load(ROOT / "jobs/trace-table-5.yaml", {"timesformer.weights": seeded_timesformer}).expand()
    recipes = needed_features(Store.open(str(tmp_path), create=True), jobs)
    assert [recipe.values().get("window") for recipe in recipes.values()] == [None, 8, 16, 32]


def test_the_rayjob_has_valid_pods_and_keeps_ray_inside():
    job = yaml.safe_load((ROOT / "cluster/rayjob.yaml").read_text())["spec"]
    cluster = job["rayClusterSpec"]
    check_usage(job["entrypoint"])
    assert job["ttlSecondsAfterFinished"] > 0
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **group["template"]}
        kubernetes_validate.validate(pod, "1.33", strict=True)
    assert (cluster["headGroupSpec"]["serviceType"], cluster["authOptions"]) == ("ClusterIP", {"mode": "token"})


def test_the_launcher_file_fits_rays_schema():
    text = (ROOT / "cluster/aws.yaml").read_text()
    jsonschema.validate(
        yaml.safe_load(text), json.loads((resources.files("ray") / "autoscaler/ray-schema.json").read_text())
    )
    check_usage(re.search("'(framesift .*)'", text)[1])
    assert "0.0.0.0" not in text
    assert yaml.safe_load(text)["docker"]["worker_run_options"] == ["--gpus all"]


def test_the_slurm_script_starts_every_node_with_a_token_and_then_the_job(tmp_path):
    """With stand-ins for Slurm's programs, which note how they were called."""
    for name in ("scontrol", "srun", "ray", "framesift"):
        body = "printf 'a\\nb\\n'" if name == "scontrol" else f'echo "{name} $* ${{#RAY_AUTH_TOKEN}}" >&2'
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_NODELIST": "[a,b]", "SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "4"}
    command = [ROOT / "cluster/slurm.sh", "run", "footage", "--out", "results"]
    done = subprocess.run(
        command, env=slurm | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}, capture_output=True, text=True
    )
    node = "srun --overlap --nodes=1 --ntasks=1 --cpus-per-task=4 --nodelist={} ray start --block --num-cpus=4"
    assert sorted(done.stderr.splitlines()) == [
        "framesift run footage --out results --address a:20007 64",
        f"{node.format('a')} --head --port=20007 --include-dashboard=false 64",
        f"{node.format('b')} --address=a:20007 64",
    ]

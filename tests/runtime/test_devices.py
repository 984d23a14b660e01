"""The choice of runner and device. The driver's answers are made up; torch's failure to use a GPU is real."""

import pytest
import torch

import framesift
from framesift.runtime import devices, runner
from framesift.runtime.resources import Demand, Resources
from tests.support import footage

no_working_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")


@pytest.fixture
def machine(monkeypatch):
    def pretend(cores=2, gpus=0):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(devices, "cores", lambda: cores)
        monkeypatch.setattr(devices, "_ask_driver", lambda: (gpus, "535.104"))
        devices.note_once.cache_clear()

    return pretend


@pytest.mark.parametrize(
    ("hardware", "address", "core_seconds", "heavy", "expected"),
    [
        ({}, None, 1e6, True, "inline"),
        ({}, None, 5, False, "inline"),
        ({}, None, 100, False, "ray"),
        ({"cores": 64}, None, 20, True, "inline"),
        ({"cores": 64}, None, 1000, True, "ray"),
        ({"cores": 64, "gpus": 1}, None, 1e6, True, "inline"),
        ({"gpus": 2}, None, 1, True, "ray"),
        ({}, "127.0.0.1:1", 1, False, "ray"),
    ],
)
def test_auto_goes_inline_only_where_that_ends_sooner(
    machine, monkeypatch, hardware, address, core_seconds, heavy, expected
):
    machine(**hardware)
    monkeypatch.setattr(runner, "RayPool", lambda *_: "ray")
    monkeypatch.setattr(runner, "InlinePool", lambda *_: "inline")
    assert runner.Runner("auto", address, Resources()).pool(Demand(core_seconds, heavy, [])) == expected


@no_working_gpu
def test_a_gpu_that_torch_cannot_use_is_named_and_stops_only_a_job_that_asked_for_one(machine, tmp_path, cheap, capsys):
    machine(gpus=1)
    video = footage.noisy(tmp_path / "a.mp4", 5)
    cure = "this machine has 535.104; update the driver" if torch.version.cuda else "install its default wheel"
    with pytest.raises(framesift.FramesiftError, match=cure):
        framesift.run(video, tmp_path / "out", resources={"gpus": 1}, **cheap)
    assert framesift.run(video, tmp_path / "out", **cheap).scoring.scored == 1
    assert capsys.readouterr().err.count(cure) == 1


def test_with_no_gpus_allowed_no_command_touches_one(machine, monkeypatch, tmp_path, tiny_clip):
    machine(gpus=1)
    monkeypatch.setattr(devices, "_gpu_fault", lambda: pytest.fail("a GPU was tried"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    (tmp_path / "bank.txt").write_text("anomalous:\na fall\nnormal:\na walk")
    settings = tiny_clip | {"resources.gpus": 0}
    assert framesift.build_bank([tmp_path / "bank.txt"], tmp_path / "bank.csv", **settings) == 2
    framesift.run(
        footage.noisy(tmp_path / "a.mp4", 5), tmp_path / "out", trace={"bank": tmp_path / "bank.csv"}, **settings
    )
    assert framesift.search(tmp_path / "out", "a fall", **settings)

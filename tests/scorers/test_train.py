import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import framesift
from framesift.arrays import unit
from framesift.scorers.trace.fusion import Fusion
from framesift.scorers.trace.settings import FusionSettings
from framesift.store import Store
from tests.support import processes, tables
from tests.support.tables import add_features, save_arrays


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Videos of real-snippet lengths, each with its own camera's offset; every other one has a stretch that differs."""
    folder, random = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    signal, arrays, lines = 1.2 * random.normal(size=24), {}, []
    for number in range(160):
        length, start = random.integers(60, 260), random.integers(10, 30)
        arrays[f"v{number}.npy"] = random.normal(size=(length, 24)) + 0.5 * random.normal(size=24)
        arrays[f"v{number}.npy"][start : start + 25] += number % 2 * signal
        lines.append(f"v{number} {16 * start} {16 * (start + 25)}" if number % 2 else f"v{number} Normal")
    for name, part in {"left": np.s_[:, :16], "right": np.s_[:, 16:]}.items():
        framesift.import_features(
            save_arrays(folder / name, {key: array[part] for key, array in arrays.items()}), folder / "out", name
        )
    (folder / "train.csv").write_text("video,label\n" + "".join(f"v{number},{number % 2}\n" for number in range(128)))
    (folder / "test.txt").write_text("\n".join(lines[128:]))
    return folder


def train(planted, model, **settings):
    settings = {
        "features": ["left", "right"],
        "train_split": planted / "train.csv",
        "trm.epochs": 2,
        "trm.max_snippets": 20,
    } | settings
    return framesift.train_trm(planted / "out", model=model, **settings)


def test_one_job_trains_scores_and_compares_and_a_planted_anomaly_is_located(planted):
    (planted / "job.yaml").write_text(
        "scorer: trm\ntrain: true\nfeatures: [left, right]\ntrm: {max_snippets: 50}\n"
        "variants:\n  default: {}\n  paper: {trm: {preset: ucf-crime, epochs: 8, batch_size: 16, tau: 0.2}}\n"
    )
    result = framesift.run(
        out=planted / "out",
        job=planted / "job.yaml",
        train_split=planted / "train.csv",
        annotations=planted / "test.txt",
    )
    assert result.evaluation.metrics["default"]["anomaly_auc"] > 0.98
    assert result.evaluation.metrics["paper"]["anomaly_auc"] > 0.9
    assert result.evaluation.metrics["default"]["far"] < 0.02
    assert len(result.evaluation.comparison) == 2


def test_the_linear_model_equals_scikit_learns(planted, tmp_path):
    out = shutil.copytree(planted / "out", tmp_path / "out")
    framesift.train_linear(
        out, features="left", train_split=planted / "train.csv", model=tmp_path / "m", linear={"c": 0.1}
    )
    framesift.score(out, model=tmp_path / "m")
    means = [np.load(planted / f"left/v{number}.npy").mean(axis=0) for number in range(128)]
    oracle = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, tol=1e-9)).fit(means, np.arange(128) % 2)
    expected = oracle.predict_proba(np.load(planted / "left/v159.npy"))[:, 1]
    np.testing.assert_allclose(tables.column(out / "scores/linear", "score", "v159")[::16], expected, atol=1e-3)


def test_each_epoch_is_measured_on_held_out_videos_and_drawn_in_the_report(planted, tmp_path, browse):
    def history(name, labels):
        (split := tmp_path / f"{name}.csv").write_text("".join(f"v{n},{label}\n" for n, label in enumerate(labels)))
        train(planted, tmp_path / name, train_split=split, **{"trm.epochs": 15, "trm.held_out": 0.3})
        return json.loads((tmp_path / name / "model.json").read_text())["history"]

    true, shuffled = history("true", np.arange(160) % 2), history("shuffled", np.arange(160) // 2 % 2)
    assert len(true) == 15
    assert true[-1]["loss"] < true[0]["loss"]
    assert true[-1]["held_out_auc"] > 0.75
    assert shuffled[-1]["held_out_auc"] < 0.62
    framesift.score(out := shutil.copytree(planted / "out", tmp_path / "out"), model=tmp_path / "true")
    (page := browse(framesift.report(out, name="trm"))).click("nav >> text=Training")
    page.wait_for_selector(f"#training >> text=at last {true[-1]['held_out_auc']:.3f}")
    assert [len(each.get_attribute("points").split()) for each in page.locator("#training polyline").all()] == [15, 15]


def test_too_little_room_is_found_before_any_features_are_read(planted, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=128 * 20 * 24 * 4 - 1))
    with pytest.raises(framesift.FramesiftError, match="set TMPDIR"):
        train(planted, tmp_path)
    assert "Reading features" not in capsys.readouterr().err


def test_a_seed_repeats_also_across_a_kill(planted, tmp_path):
    def weights(name):
        return (tmp_path / name / "model.safetensors").read_bytes()

    arguments = [
        "train",
        "trm",
        planted / "out",
        "--features",
        "left",
        "--features",
        "right",
        "--split",
        planted / "train.csv",
    ]
    arguments += ["--model", tmp_path / "killed", "--set", "trm.epochs=12", "--set", "trm.max_snippets=20"]
    with processes.started(*arguments):
        processes.wait_for((tmp_path / "killed/checkpoint.pt").exists)
    assert "Resuming after epoch" in processes.framesift(*arguments).stderr
    train(planted, tmp_path / "whole", **{"trm.epochs": 12})
    train(planted, tmp_path / "other", **{"trm.epochs": 12, "trm.seed": 1})
    assert weights("killed") == weights("whole") != weights("other")
    assert sorted(path.name for path in (tmp_path / "killed").iterdir()) == ["model.json", "model.safetensors"]


def test_a_model_is_kept_and_refuses_other_features(planted, tmp_path, s3, bucket):
    train(planted, model := f"{bucket}/model")
    assert [each["name"] for each in json.loads(s3.cat_file(f"{model}/model.json"))["features"]] == ["left", "right"]
    assert safetensors.numpy.load(s3.cat_file(f"{model}/model.safetensors"))["members.0.mean"].shape == (24,)
    with pytest.raises(framesift.UsageError, match=r"holds another model \(epochs: 2 there, 3 here\)"):
        train(planted, model, **{"trm.epochs": 3})
    with pytest.raises(framesift.UsageError, match=r"'right' differs \(width: 16 there, 8 here"):
        framesift.score(planted / "out", model=model, features=["right", "left"])
    with pytest.raises(framesift.UsageError, match="is for --scorer trm"):
        framesift.score(planted / "out", model=model, scorer="trace")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("v1,1\nv3,1", "both normal and anomalous"),
        ("v0,0\nv159,1", "both the training and the test split: v159"),
        ("x,1", "no training video"),
    ],
)
def test_a_bad_training_set_is_refused(planted, tmp_path, labels, message):
    (tmp_path / "labels.csv").write_text(labels)
    with pytest.raises(framesift.UsageError, match=message):
        train(planted, tmp_path / "model", train_split=tmp_path / "labels.csv", split=planted / "test.txt")


def test_training_and_scoring_use_a_gpu(gpu, planted, tmp_path):
    train(planted, tmp_path, **{"trm.preset": "ucf-crime"})
    for name, gpus in {"on-gpu": 1, "on-cpu": 0}.items():
        framesift.score(planted / "out", model=tmp_path, name=name, resources={"gpus": gpus})
    np.testing.assert_allclose(
        *(tables.column(planted / f"out/scores/{name}", "score") for name in ("on-gpu", "on-cpu")), atol=1e-3
    )


@pytest.mark.parametrize("variant", ["attention", "concat", "add"])
def test_fusion_learns_a_planted_motion_signal(tmp_path, variant):
    """The window shows a direction that the snippet's own frame lacks, and only the tokens say which."""
    random, store = np.random.default_rng(0), Store.open(str(tmp_path / "out"), create=True)
    directions, patterns = unit(random.normal(size=(2, 32))), random.normal(size=(2, 8, 16))

    def video(length=60):
        moving = random.integers(2, size=length // 6).repeat(6)
        embeddings = unit(random.normal(size=32)) + 0.05 * random.normal(size=(length, 32))
        embeddings[1::2] += directions[moving[1::2]]
        return embeddings, patterns[moving] + 0.5 * random.normal(size=(length, 8, 16)), moving

    for number in range(12):
        embeddings, tokens, _ = video()
        add_features(store, "clip", {"encoder": "clip"}, f"v{number}", embedding=embeddings)
        add_features(
            store, "timesformer", {"encoder": "timesformer"}, f"v{number}", embedding=tokens[:, 0], tokens=tokens
        )
    framesift.train_fusion(
        tmp_path / "out", model=tmp_path / "model", fusion={"variant": variant, "epochs": 4, "batch_size": 48}
    )
    model = Fusion(32, 16, FusionSettings(variant=variant)).eval()
    embeddings, tokens, moving = (torch.tensor(values[::2]).float() for values in video(240))
    assert torch.equal(model(embeddings, tokens), embeddings)
    model.load_state_dict(load_file(tmp_path / "model/model.safetensors"))
    lean = (model(embeddings, tokens).detach().numpy() - embeddings.numpy()) @ (directions[1] - directions[0])
    assert ((lean > 0) == moving.numpy()).mean() > 0.9


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoint.pt", "model.json"])
def test_training_overwrites_the_users_files_only_when_asked(planted, tmp_path, name):
    for each in (name, "notes.txt"):
        (tmp_path / each).write_text("mine")
    with pytest.raises(framesift.UsageError, match="--replace"):
        train(planted, tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    train(planted, tmp_path, replace=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "model.safetensors", "notes.txt"]

"""Shared parts: plug-ins, real weights, MinIO and the real data.

A test whose part is missing skips with the reason. In CI that is a failure, except for the real data, which is not
ours to hand out, and for a GPU. FRAMESIFT_TEST_GPU=1 makes a missing GPU a failure.
"""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.browser import chromium
from tests.support.processes import announce
from tests.support.relay import Relay

EXAMPLE = Path(__file__).parents[1] / "examples/plugins"


def need(present, reason, required=None):
    if not present:
        (pytest.fail if (os.environ.get("CI") if required is None else required) else pytest.skip)(reason)
    return present


@pytest.fixture(scope="session", autouse=True)
def relay(tmp_path_factory):
    """Set before Ray starts, so that its workers inherit it. No test may use the developer's own cloud or cluster."""
    endpoint = os.environ.get("FRAMESIFT_TEST_S3")
    relay = Relay(int(endpoint.rpartition(":")[2]) if endpoint else 1)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") or name == "RAY_ADDRESS"]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "testkey",
            "AWS_SECRET_ACCESS_KEY": "testsecret",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": relay.url,
            "FRAMESIFT_CACHE": str(tmp_path_factory.mktemp("cache")),
        }.items():
            patch.setenv(name, value)
        yield relay
    relay.shutdown()


@pytest.fixture(scope="session")
def s3(relay):
    import s3fs

    need(os.environ.get("FRAMESIFT_TEST_S3"), "FRAMESIFT_TEST_S3 names no MinIO server on loopback; see .ci/run")
    return s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := f"test-{uuid.uuid4().hex}")
    return f"s3://{name}"


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """The example package, installed by pip, and the tests' own encoder."""
    from framesift import plugins

    target = tmp_path_factory.mktemp("plugins")
    offline = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", target, EXAMPLE], check=True)
    shutil.copy(Path(__file__).parent / "support/paced.py", target)
    announce(target, "[framesift.encoders]\npaced = paced:Paced")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(target)
        patch.setenv("PYTHONPATH", str(target))
        plugins._announced.cache_clear()
        yield target


@pytest.fixture
def cheap(plugins):
    """An encoder and a scorer that cost nothing, for tests of what surrounds them."""
    return {"encoders": "thumbnail", "scorer": "novelty"}


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """Small and random on purpose, but laid out as a repository on the hub is."""
    import open_clip
    import safetensors.torch
    import torch

    torch.manual_seed(0)
    vision = {"image_size": 64, "patch_size": 16, "width": 32, "head_width": 16, "layers": 2}
    config = {"embed_dim": 24, "vision_cfg": vision, "text_cfg": {"width": 16, "heads": 2, "layers": 1}}
    folder = tmp_path_factory.mktemp("tiny-clip")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    safetensors.torch.save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return {"clip.model": "tests/tiny-clip", "clip.weights": str(folder / "open_clip_model.safetensors")}


@pytest.fixture(scope="session")
def data():
    return Path(need(os.environ.get("FRAMESIFT_TEST_DATA"), "FRAMESIFT_TEST_DATA names no real data", required=False))


@pytest.fixture(scope="session")
def real_i3d(data):
    return need(os.environ.get("FRAMESIFT_TEST_I3D_WEIGHTS"), "FRAMESIFT_TEST_I3D_WEIGHTS names no rgb_imagenet.pt")


@pytest.fixture(scope="session")
def gpu():
    import torch

    need(torch.cuda.is_available(), "there is no GPU", required=bool(os.environ.get("FRAMESIFT_TEST_GPU")))
    return torch.device("cuda")


@pytest.fixture(scope="session")
def program():
    return lambda name: need(shutil.which(name), f"{name} is not installed")


@pytest.fixture(scope="session")
def unshare(program):
    command = [program("unshare"), "--user", "--map-root-user"]
    need(subprocess.run([*command, "--mount", "--net", "true"]).returncode == 0, "namespaces are not allowed here")
    return command


@pytest.fixture(scope="session")
def offline(unshare, program):
    """What to put before a command, so that it runs in a network of its own with only loopback."""
    return [*unshare, "--net", "sh", "-c", f'{program("ip")} link set lo up && exec "$@"', "sh"]


@pytest.fixture(scope="session")
def seeded_i3d(tmp_path_factory):
    from benchmarks.stock_i3d import save_seeded

    return str(save_seeded(tmp_path_factory.mktemp("i3d") / "seeded.pt"))


@pytest.fixture(scope="session")
def seeded_timesformer(tmp_path_factory):
    """Small and random on purpose, but saved and loaded as the published checkpoint is."""
    import torch
    from transformers import TimesformerConfig, TimesformerForVideoClassification

    torch.manual_seed(0)
    config = TimesformerConfig(
        hidden_size=48, num_hidden_layers=2, num_attention_heads=4, intermediate_size=96, initializer_range=0.2
    )
    model = TimesformerForVideoClassification(config)
    torch.nn.init.normal_(model.timesformer.embeddings.time_embeddings)
    model.save_pretrained(folder := tmp_path_factory.mktemp("timesformer"))
    return str(folder)


@pytest.fixture(scope="session")
def clip():
    """The default recipe, with OpenAI's weights."""
    from framesift.job import Job
    from framesift.scorers.trace.embedding import text_model

    return text_model(Job().clip)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The README's first command, run by the installed program outside the checkout."""
    from tests.support.processes import framesift

    folder = tmp_path_factory.mktemp("demo")
    framesift("sample", "demo/footage", cwd=folder)
    (folder / "demo/footage/cut_off.mp4").write_bytes((folder / "demo/footage/car_fire.mp4").read_bytes()[:9000])
    done = framesift("run", "demo/footage", "--out", "demo/results", expect=3, cwd=folder)
    return SimpleNamespace(
        footage=folder / "demo/footage", out=folder / "demo/results", stdout=done.stdout, stderr=done.stderr
    )


@pytest.fixture
def demo_copy(demo, tmp_path):
    return shutil.copytree(demo.out, tmp_path / "results")


@pytest.fixture(scope="session")
def archive(tmp_path_factory, plugins):
    """Some videos, one of them long enough to split, and what an undisturbed run makes of them.

    The encoder is slowed down, so that a test has time to disturb it.
    """
    import framesift
    from tests.support import footage

    folder = tmp_path_factory.mktemp("archive")
    for seed, frames in enumerate([400, *[64] * 11]):
        footage.noisy(folder / f"cctv/{seed:02}.mp4", frames, seed=seed)
    (job := folder / "job.yaml").write_text("encoders: paced\nscorer: novelty\nreport: {pictures: 0, clips: 0}")
    framesift.run(folder / "cctv", folder / "clean", job=job, runner="inline")
    return SimpleNamespace(footage=folder / "cctv", clean=folder / "clean", job=job)


@pytest.fixture
def browse(program):
    """Opens a file, or our own server, in Chromium. A script's error, a dialog or any other request fails the test."""
    wrong = []

    def browse(path, width=1280):
        url = path if str(path).startswith("http://127.0.0.1:") else Path(path).as_uri()
        ours = ("file:", "data:", "blob:", url.partition("?")[0])
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("pageerror", wrong.append)
        page.on("dialog", wrong.append)
        page.on("request", lambda request: request.url.startswith(ours) or wrong.append(request.url))
        page.goto(url)
        return page

    with chromium(program("chromium")) as browser:
        yield browse
    assert wrong == []

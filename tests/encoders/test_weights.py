import hashlib
import http.server
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _shared_blobs

from framesift.encoders import weights
from framesift.encoders.clip import ClipSpec
from framesift.encoders.i3d import I3DSpec
from framesift.encoders.recipe import FeatureRecipe
from framesift.encoders.spec import SnippetSpec
from framesift.errors import FramesiftError, UsageError
from tests.support import footage

BODY = b"weights" * 100_000


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(BODY)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = 0, f"http://127.0.0.1:{server.server_port}/model.pt"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_many_workers_download_once(server):
    with ThreadPoolExecutor(8) as workers:
        (path,) = set(workers.map(lambda _: weights.from_url(server.url, hashlib.sha256(BODY).hexdigest()), range(8)))
    assert (path.read_bytes(), server.requests) == (BODY, 1)


def test_a_download_with_another_hash_is_never_kept(server):
    for _ in range(2):
        with pytest.raises(OSError, match="does not have the hash"):
            weights.from_url(server.url, "0" * 64)
    assert server.requests == 2


def test_weights_come_from_s3_as_a_file_or_a_folder(s3, bucket, relay):
    s3.pipe_file(f"{bucket}/model/config.json", b"{}")
    s3.pipe_file(f"{bucket}/model/model.safetensors", BODY)
    assert weights.from_path(f"{bucket}/model/config.json").read_bytes() == b"{}"
    assert (weights.from_path(f"{bucket}/model") / "model.safetensors").read_bytes() == BODY
    before = relay.fetched
    weights.from_path(f"{bucket}/model")
    assert relay.fetched - before < 10_000


def test_missing_weights_say_where_to_get_them(tmp_path):
    with pytest.raises(FramesiftError, match=r"does not exist\. Get them from https://\S+rgb_imagenet\.pt and pass"):
        FeatureRecipe.settle("i3d", I3DSpec(weights=str(tmp_path / "none.pt")), SnippetSpec(), {})


def test_the_recipe_holds_the_hash_of_the_weights_and_not_their_path(tmp_path):
    def settle(name):
        return FeatureRecipe.settle("i3d", I3DSpec(weights=str(tmp_path / name)), SnippetSpec(), {})

    for name in ("a.pt", "b.pt"):
        (tmp_path / name).write_bytes(BODY)
    recipe = settle("a.pt")
    assert recipe.values() == settle("b.pt").values()
    assert recipe.values()["weights_sha256"] == hashlib.sha256(BODY).hexdigest()
    (tmp_path / "a.pt").write_bytes(b"others")
    with pytest.raises(UsageError, match="not the weights in the recipe"):
        recipe.weights()


def test_weights_rewritten_with_the_same_size_and_date_get_a_new_hash(tmp_path):
    (file := tmp_path / "a.pt").write_bytes(b"before")
    weights.sha256(file)
    dates = file.stat().st_atime_ns, file.stat().st_mtime_ns
    time.sleep(0.05)  # longer than a tick of the file system's clock
    file.write_bytes(b"after!")
    os.utime(file, ns=dates)
    assert weights.sha256(file) == hashlib.sha256(b"after!").hexdigest()


def test_a_stored_recipe_outranks_the_defaults_and_not_the_user():
    stored = ClipSpec(frame="first").recipe() | {"snippet_frames": 8, "weights_sha256": "abc"}
    values = FeatureRecipe.settle("clip", ClipSpec(crops=5), SnippetSpec(), stored).values()
    assert [values[key] for key in ("frame", "snippet_frames", "weights_sha256", "crops", "fit")] == [
        "first",
        8,
        "abc",
        5,
        "crop",
    ]


@pytest.mark.parametrize("xet", [False, True])
def test_the_hubs_cache_is_checked_by_sha256_in_either_layout(tmp_path, monkeypatch, xet):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository, commit, sha256 = tmp_path / "models--some--model", "c" * 40, hashlib.sha256(BODY).hexdigest()
    for folder in ("blobs", "refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    (blob := repository / "blobs" / sha256).write_bytes(BODY)
    (repository / f"snapshots/{commit}/model.bin").symlink_to(f"../../blobs/{sha256}")
    if xet:  # The hub's own code moves the blob, as it does after a download.
        _shared_blobs.publish_blob_to_shared_store(
            blob_path=str(blob), xet_hash="ab" * 32, cache_dir=tmp_path, expected_size=len(BODY)
        )
        assert blob.resolve().name == "ab" * 32
    assert weights.from_hub("some/model", "model.bin").read_bytes() == BODY
    blob.resolve().chmod(0o600)
    blob.resolve().write_bytes(BODY[:-1])
    with pytest.raises(FramesiftError, match=f"{blob.resolve()} does not have the hash"):
        weights.from_hub("some/model", "model.bin")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ([], "clip.weights=PATH"),
        (["--set=clip.model=timm/ViT-B-16-SigLIP2"], "https://huggingface.co/timm/ViT-B-16-SigLIP2"),
        (["--encoder=i3d"], "i3d.weights=PATH"),
    ],
)
def test_missing_weights_offline_give_one_line(tmp_path, offline, flags, advice):
    footage.noisy(tmp_path / "a.mp4", 5)
    empty = {"HF_HOME": str(tmp_path / "hub"), "FRAMESIFT_CACHE": str(tmp_path / "cache")}
    impatient = "import time, framesift.cli; time.sleep = lambda seconds: None; framesift.cli.main()"
    command = [*offline, sys.executable, "-c", impatient, "extract", "a.mp4", "--out=out", *flags]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | empty)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert advice in line


def test_a_repository_has_no_tag_in_its_recipe_unless_a_stored_one_has(tiny_clip):
    spec = ClipSpec(model=tiny_clip["clip.model"], weights=tiny_clip["clip.weights"])
    fresh = FeatureRecipe.settle("clip", spec, SnippetSpec(), ClipSpec().recipe()).values()
    assert fresh["pretrained"] is None
    for stored in (fresh, fresh | {"pretrained": "openai"}):
        assert FeatureRecipe.settle("clip", spec, SnippetSpec(), stored).values() == stored

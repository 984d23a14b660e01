from concurrent.futures import Future

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from torch import nn
from torch._subclasses import FakeTensorMode
from transformers import TimesformerModel

from benchmarks import stock_i3d
from framesift.encoders.clip import ClipSpec
from framesift.encoders.clip.network import TextTower
from framesift.encoders.i3d import I3DSpec
from framesift.encoders.onednn import has_bfloat16, prefer_onednn
from framesift.encoders.recipe import FeatureRecipe
from framesift.encoders.spec import SnippetSpec
from framesift.encoders.timesformer import TimesformerSpec
from framesift.errors import FramesiftError, UsageError
from framesift.extraction.batching import Batcher, FromGpu
from tests.support import footage
from tests.support.tables import cosines

CPU = torch.device("cpu")
pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return np.stack(footage.decoded(footage.noisy(tmp_path_factory.mktemp("frames") / "a.mp4", 16, (320, 240))))


@pytest.fixture(scope="module")
def stock_clip(clip):
    model, _, transform = open_clip.create_model_and_transforms("ViT-B-16-quickgelu", str(clip.weights()))
    return model.eval(), transform


def network(encoder, spec, device=CPU, full_precision=True):
    return FeatureRecipe.settle(encoder, spec, SnippetSpec(), {}).network(device, full_precision)


def encode(model, clips):
    return {name: values.cpu().numpy() for name, values in model.encode(model.prepare(torch.from_numpy(clips))).items()}


def resized(frames, size):
    return np.stack([Image.fromarray(frame).resize(size, Image.Resampling.BILINEAR) for frame in frames]) / np.float32(
        255
    )


@pytest.mark.parametrize(
    "spec", [ClipSpec(), ClipSpec(fit="crop", model="ViT-B-16")], ids=["whole", "crop, plain name"]
)
def test_clip_equals_open_clip_with_pil(frames, stock_clip, spec):
    model, transform = stock_clip
    pictures = [Image.fromarray(frame) for frame in frames[:2]]
    pictures = [each.resize((224, 224), Image.Resampling.BICUBIC) if spec.fit == "whole" else each for each in pictures]
    expected = model.encode_image(torch.stack([transform(each) for each in pictures])).numpy()
    assert cosines(encode(network("clip", spec), frames[:2, None])["embedding"], expected).min() > 0.9999


def test_cutting_text_to_its_length_changes_nothing(clip, stock_clip):
    sentences = ["two people fighting in a long and narrow street", "a dog", "word " * 200]
    expected = stock_clip[0].encode_text(open_clip.tokenize(sentences), normalize=True)
    tower = TextTower(clip.spec, clip.weights(), CPU)
    np.testing.assert_allclose(
        np.concatenate([tower.embed(sentences[:2]), tower.embed(sentences[2:])]), expected, atol=1e-5
    )


def test_an_unknown_clip_is_refused_with_the_choices():
    with pytest.raises(UsageError, match=r"set clip\.pretrained to one of .*laion2b"):
        network("clip", ClipSpec(model="ViT-B-32", pretrained="nobody"))


@pytest.mark.parametrize("length", [16, 9])
def test_i3d_equals_the_plain_network(frames, seeded_i3d, length):
    centre = 2 * resized(frames[:length], (341, 256))[:, 16:240, 58:282] - 1
    expected = stock_i3d.load(seeded_i3d)(torch.from_numpy(centre).permute(3, 0, 1, 2)[None]).numpy()
    found = encode(network("i3d", I3DSpec(weights=seeded_i3d)), np.stack([frames[:length], frames[::-1][:length]]))[
        "embedding"
    ]
    assert np.abs(found[0] - expected).max() < 0.05 * np.abs(found[1] - expected).max()


def test_ten_crops_come_in_the_documented_order(frames, seeded_i3d):
    whole = 2 * resized(frames[:1], (341, 256))[0] - 1
    five = [whole[y : y + 224, x : x + 224] for y, x in [(16, 58), (0, 0), (0, 117), (32, 0), (32, 117)]]
    prepared = network("i3d", I3DSpec(weights=seeded_i3d, crops=10)).prepare(torch.from_numpy(frames[:2, None]))
    np.testing.assert_allclose(prepared[:10, 0].permute(0, 2, 3, 1), five + [view[:, ::-1] for view in five], atol=0.02)


def test_timesformer_equals_transformers_own_model(frames, seeded_timesformer):
    pixels = (resized(frames[:8], (298, 224))[:, :, 37:261] - 0.45) / 0.225
    stock = TimesformerModel.from_pretrained(seeded_timesformer).eval()
    hidden = stock(torch.from_numpy(pixels).permute(0, 3, 1, 2)[None]).last_hidden_state[0].numpy()
    found = encode(network("timesformer", TimesformerSpec(weights=seeded_timesformer)), frames[None, :8])
    np.testing.assert_allclose(found["embedding"][0], hidden[0], atol=0.01)
    np.testing.assert_allclose(
        found["tokens"][0], [hidden[1 + frame :: 8].mean(axis=0) for frame in range(8)], atol=0.01
    )


def test_wrong_weights_never_become_random_ones(tmp_path, seeded_timesformer, seeded_i3d):
    model = TimesformerModel.from_pretrained(seeded_timesformer)
    model.save_pretrained(
        tmp_path, state_dict={key: value for key, value in model.state_dict().items() if "layer.1" not in key}
    )
    with pytest.raises(UsageError, match=r"lacks \d+ of TimeSformer's tensors"):
        network("timesformer", TimesformerSpec(weights=str(tmp_path)))
    with pytest.raises(UsageError, match="cannot be loaded as i3d weights"):
        network("i3d", I3DSpec(weights=str(tmp_path / "config.json")))
    with pytest.raises(UsageError, match="cannot be loaded as clip weights"):
        network("clip", ClipSpec(weights=seeded_i3d))


def at_once(model, inputs):
    (future := Future()).set_result(model.encode(inputs))
    return future


def run_batches(batcher, clips):
    batches = [batch for owner, clip in enumerate(clips) for batch in batcher.add(owner, clip)] + list(batcher.drain())
    shares = [share for batch in batches for share in batch.split()]
    return batches, [
        np.concatenate([values["embedding"] for who, values in shares if who == owner]) for owner in range(len(clips))
    ]


def test_batches_span_videos_and_halve_when_the_device_is_full(frames, seeded_timesformer, monkeypatch):
    model = network("timesformer", TimesformerSpec(weights=seeded_timesformer))
    clips = [
        torch.from_numpy(np.stack([frames[first : first + 8] for first in firsts]))
        for firsts in ([0, 1, 2], [3], [4, 5, 6, 7])
    ]
    _, alone = run_batches(Batcher(model, 1, at_once), clips)
    forward, room = model.forward, 3

    def cramped(batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return forward(batch)

    monkeypatch.setattr(model, "forward", cramped)
    batches, together = run_batches(Batcher(model, 8, at_once), clips)
    assert [batch.shares for batch in batches] == [[(0, 2)], [(0, 1), (1, 1)], [(2, 2)], [(2, 2)]]
    np.testing.assert_allclose(np.concatenate(together), np.concatenate(alone), atol=1e-4)
    room = 0
    with pytest.raises(FramesiftError, match="no room for even one input"):
        run_batches(Batcher(model, 8, at_once), clips)


@pytest.mark.parametrize("encoder", ["clip", "i3d", "timesformer"])
def test_half_precision_on_a_gpu_equals_float32_on_a_cpu(gpu, frames, seeded_i3d, seeded_timesformer, encoder):
    spec = {
        "clip": ClipSpec(),
        "i3d": I3DSpec(weights=seeded_i3d),
        "timesformer": TimesformerSpec(weights=seeded_timesformer),
    }[encoder]
    clip = frames[None, : len(spec.picks(16))]
    batcher = Batcher(
        network(encoder, spec, gpu, full_precision=False), None, lambda model, inputs: FromGpu(model.encode(inputs))
    )
    _, (fast,) = run_batches(batcher, [torch.from_numpy(clip).pin_memory()])
    assert cosines(fast, encode(network(encoder, spec), clip)["embedding"]).min() > 0.999


@pytest.mark.parametrize("encoder", ["clip", "i3d", "timesformer"])
def test_bfloat16_keeps_the_features(frames, seeded_i3d, seeded_timesformer, encoder):
    if not has_bfloat16(CPU):
        pytest.skip("this CPU has no bfloat16")
    spec = {"clip": ClipSpec(), "i3d": I3DSpec(weights=seeded_i3d)}.get(
        encoder, TimesformerSpec(weights=seeded_timesformer)
    )
    fast, clip = network(encoder, spec, full_precision=False), frames[None, : len(spec.picks(16))]
    assert fast.describe() == "CPU, mixed bfloat16"
    assert (
        0.9995 < cosines(encode(fast, clip)["embedding"], encode(network(encoder, spec), clip)["embedding"]).min() < 1
    )


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv3d(4, 6, 3), (2, 4, 5, 6, 7)),
        (lambda: nn.Conv3d(4, 6, (1, 3, 3), (1, 2, 2), (0, 2, 1), dilation=2, groups=2, bias=False), (2, 4, 5, 9, 9)),
        (lambda: nn.Conv3d(4, 6, 3, padding="same"), (2, 4, 5, 6, 7)),
        (lambda: nn.Conv3d(4, 6, 3, padding=1, padding_mode="reflect"), (4, 5, 6, 7)),
        (lambda: nn.Conv3d(4, 6, 3, dtype=torch.float64), (2, 4, 5, 6, 7)),
        (lambda: nn.Linear(8, 3, dtype=torch.float64), (100, 8)),
        (lambda: nn.Linear(8, 3, bias=False), (5, 40, 8)),
        (lambda: nn.Linear(8, 3), (0, 8)),
        (lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (3, 50, 8)),
        (lambda: lambda rows: nn.functional.linear(input=rows, weight=torch.arange(8.0)), (100, 8)),
        (lambda: lambda volume: torch.conv3d(volume, torch.ones(2, 4, 1, 1, 1), stride=[2]), (2, 4, 5, 6, 7)),
    ],
)
def test_any_ordinary_module_gives_its_own_result_under_onednn(make, shape):
    torch.manual_seed(0)
    module = make().eval() if isinstance(make(), nn.Module) else make()
    inputs = torch.randn(shape, dtype=getattr(module, "weight", torch.ones(1)).dtype)
    with prefer_onednn(CPU):
        found = module(inputs)
    torch.testing.assert_close(found, module(inputs), atol=1e-4, rtol=1e-4)


def test_frames_that_do_not_fit_the_device_are_resized_in_parts(frames, seeded_i3d, monkeypatch):
    def cramped(clips):
        if clips.shape[0] * clips.shape[1] > 5:
            raise torch.OutOfMemoryError
        return prepare(clips)

    model, seen = network("i3d", I3DSpec(weights=seeded_i3d, crops=10)), []
    prepare, clips = model.prepare, torch.from_numpy(np.stack([frames, frames[::-1]]))
    monkeypatch.setattr(model, "prepare", cramped)
    list(Batcher(model, 20, lambda _, inputs: seen.append(inputs)).add("owner", clips))
    assert torch.equal(seen[0], prepare(clips))


@pytest.mark.parametrize("encoder", ["clip", "i3d", "timesformer"])
def test_every_tensor_follows_the_network_to_a_fake_gpu(
    tiny_clip, seeded_i3d, seeded_timesformer, encoder, monkeypatch
):
    def apply(self, change, recurse=True):
        """torch's own swaps parameters in place, which fake ones refuse."""
        for held in (each for module in self.modules() for each in (module._parameters, module._buffers)):
            held.update({name: change(value) for name, value in held.items() if value is not None})
        return self

    spec = {
        "clip": ClipSpec(model=tiny_clip["clip.model"], weights=tiny_clip["clip.weights"]),
        "i3d": I3DSpec(weights=seeded_i3d, crops=10),
        "timesformer": TimesformerSpec(weights=seeded_timesformer),
    }[encoder]
    model = spec.load(FeatureRecipe.settle(encoder, spec, SnippetSpec(), {}).weights())
    monkeypatch.setattr(nn.Module, "_apply", apply)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        model._apply(lambda value: mode.from_tensor(value.detach())).placed(torch.device("cuda", 0))
        clips = torch.zeros((2, len(spec.picks(16)), 240, 320, 3), dtype=torch.uint8)
        for values in model.encode(model.prepare(clips)).values():
            assert (values.device.type, values.dtype, len(values)) == ("cuda", torch.float32, 2 * spec.crops)

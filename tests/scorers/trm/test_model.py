import itertools
import math
import statistics

import numpy as np
import pytest
import torch

from framesift.scorers.trm import refinement
from framesift.scorers.trm.model import Trm
from framesift.scorers.trm.refinement import Refinement, position_encoding
from framesift.scorers.trm.segmentation import segment
from framesift.scorers.trm.settings import TrmScoring, TrmSettings
from framesift.scorers.trm.smoothing import finish


def everything(features):
    return torch.ones(features.shape[:2], dtype=torch.bool)


def test_position_encoding():
    found = position_encoding(torch.tensor([0.0, 1, -2]), torch.tensor(0.6), torch.tensor(0.2), 2)
    assert found.tolist() == pytest.approx([math.exp(-0.2), math.exp(-0.4), math.exp(-2.2)])


@pytest.mark.parametrize("chunk", [1 << 23, 100, 1])
@pytest.mark.parametrize("gradients", [True, False])
def test_attention_equals_the_equations_in_any_chunks(monkeypatch, chunk, gradients):
    monkeypatch.setattr(refinement, "_ATTENTION_ELEMENTS", chunk)
    monkeypatch.setattr(refinement, "PIECE_SNIPPETS", max(1, chunk // 25))
    torch.manual_seed(0)
    module, snippets = (
        Refinement(6, TrmSettings(attention_width=8, heads=2, alpha=1, refinement_scale=1)),
        torch.randn(1, 11, 6),
    )
    tokens = torch.cat([module.token[0], snippets[0]])
    query, key, value = module.query_key_value(tokens).chunk(3, dim=1)
    bias = torch.tensor(
        [[math.exp(-abs(0.6 * abs(i - j) - 0.2)) if i and j else 0 for j in range(12)] for i in range(12)]
    )
    heads = [
        (query[:, part] @ key[:, part].T / math.sqrt(8) + bias).softmax(dim=1) @ value[:, part]
        for part in (slice(4), slice(4, 8))
    ]
    expected = module.norm(tokens + module.project(torch.cat(heads, dim=1)))
    with torch.set_grad_enabled(gradients):
        refined, video, _ = module(snippets, everything(snippets))
    torch.testing.assert_close(torch.cat([video, refined[0]]), expected)


@pytest.mark.parametrize("piece", [1, 3, 16])
def test_scores_and_events_do_not_depend_on_the_size_of_the_pieces(monkeypatch, piece):
    torch.manual_seed(0)
    features = (torch.randn(5, 12).repeat_interleave(8, dim=0) + 0.1 * torch.randn(40, 12)).numpy()
    trm = Trm(12, TrmSettings(preset="ucf-crime")).eval()
    whole = trm.score(features.copy())
    for module in ("model", "refinement", "segmentation"):
        monkeypatch.setattr(f"framesift.scorers.trm.{module}.PIECE_SNIPPETS", piece)
    np.testing.assert_allclose(trm.score(features), whole, atol=1e-6)


def plain_boundaries(x, window):
    d = [((b - a) ** 2).sum() + 1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in itertools.pairwise(x)]
    steps = range(len(d))
    smooth = [np.average(d, weights=[math.exp(-((t - u) ** 2) / 2) * (abs(t - u) <= 4) for u in steps]) for t in steps]
    ratio = [smooth[t] / (np.mean(smooth[max(0, t - window // 2) : t + window // 2 + 1]) + 1e-6) for t in steps]
    median = statistics.median(ratio)
    limit = median + max(3 * statistics.median(abs(each - median) for each in ratio), 1e-6)
    cuts, run = [], []
    for t, value in enumerate([*ratio, 0]):
        if value > limit:
            run.append(t)
        elif run:
            cuts.append(max(run, key=ratio.__getitem__) + 1)
            run = []
    return cuts


@pytest.mark.parametrize("seed", range(8))
def test_boundaries_equal_a_plain_loop_and_find_planted_cuts(seed):
    random, window = np.random.default_rng(seed), 3 + seed % 2 * 2
    x = np.repeat(random.normal(size=(3, 16)), [20, 25, 30], axis=0) + 0.1 * random.normal(size=(75, 16))
    events = segment(features := torch.tensor(x[None]).float(), everything(features), window)[0]
    cuts = (np.flatnonzero(np.diff(events)) + 1).tolist()
    assert cuts == plain_boundaries(x, window)
    assert {20, 45} <= set(cuts)


@pytest.mark.parametrize("length", [1, 2, 30])
def test_a_frozen_picture_is_one_event(length):
    features = torch.randn(1, 1, 8).expand(1, length, 8)
    assert segment(features, everything(features), 5).tolist() == [[0] * length]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "ucf-crime"},
        {"preset": "xd-violence", "event_features": "attention"},
        {"preset": "ucf-crime", "class_token": False, "position_encoding": False},
        {"preset": "ucf-crime", "refinement": False, "events": False},
    ],
)
@pytest.mark.parametrize("labels", [[1.0, 0, 0, 1], [1.0] * 4])
def test_a_padded_batch_equals_its_videos_alone(settings, labels):
    torch.manual_seed(0)
    model, lengths = Trm(12, TrmSettings(**settings)).eval(), torch.tensor([40, 1, 23, 2])
    features = torch.randn(4, 5, 12).repeat_interleave(8, dim=1) + 0.1 * torch.randn(4, 40, 12)
    mask, labels = torch.arange(40) < lengths[:, None], torch.tensor(labels)
    features[~mask] = 100
    scores, events = model(features.clone(), mask)
    losses = []
    for video, length in enumerate(lengths):
        alone = features[video : video + 1, :length]
        torch.testing.assert_close(
            model(alone.clone(), everything(alone)),
            (scores[video : video + 1, :length], events[video : video + 1, :length]),
        )
        losses.append(model.loss(alone, everything(alone), labels[video : video + 1]))
    torch.testing.assert_close(loss := model.loss(features, mask, labels), torch.stack(losses).mean())
    loss.backward()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.grad is not None)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"smoothing": "slide", "smoothing_snippets": 2}, [0.5, 0.5, 0, 0.5, 1]),
        ({"smoothing": "blocks", "smoothing_snippets": 2}, [0.5, 0.5, 0, 0, 1]),
        ({"edges": "segments"}, [1 / 3, 1 / 3, 1 / 3, 0.5, 0.5]),
        ({"merge_gap_seconds": 2}, [0, 1, 1, 1, 1]),
        ({"merge_gap_seconds": 1.9}, [0, 1, 0, 0, 1]),
    ],
)
def test_smoothing(settings, expected):
    scoring = TrmScoring(**{"smoothing_seconds": 0, "merge_gap_seconds": 0} | settings)
    assert finish(np.array([0.0, 1, 0, 0, 1]), np.array([0, 0, 0, 1, 1]), np.arange(6.0), scoring) == pytest.approx(
        expected
    )

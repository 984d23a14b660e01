from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from framesift.arrays import runs, unit
from framesift.scorers.trace import curation, index
from framesift.scorers.trace.bank import SIDES, Bank, Trace, as_table
from framesift.scorers.trace.bank_files import built_in_bank
from framesift.scorers.trace.calibration import Margins, learn_bars, lowest_level
from framesift.scorers.trace.detector import Detector, Motion, Pictures, Tailoring
from framesift.scorers.trace.embedding import Embedder, load_bank, prepare_bank
from framesift.scorers.trace.kinds import BUILT_IN, Group
from framesift.scorers.trace.retrieval import Retriever
from framesift.scorers.trace.settings import TraceSettings

RANDOM = np.random.default_rng(0)
BARE = {"motion_weight": 0, "camera_offset": 0, "smoothing_seconds": 0, "merge_gap_seconds": 0}


def vectors(*shape):
    return unit(RANDOM.normal(size=shape)).astype(np.float32)


def made_up(embeddings):
    return Bank(
        as_table(Trace(SIDES[row % 2], "", "", str(row)) for row in range(len(embeddings))), embeddings, np.zeros(0)
    )


def scores(bank, queries, motion=None, tailoring=None, **settings):
    settings, tailoring = TraceSettings(**settings), tailoring or Tailoring()
    detector = Detector(Retriever(bank, settings), settings)
    pictures = Pictures([queries], np.arange(len(queries) + 1) / 2)
    return detector.scores(detector.evidence(pictures, motion, tailoring), tailoring)


@pytest.fixture(scope="module")
def embedder(clip):
    return Embedder(clip, TraceSettings())


@pytest.fixture(scope="module")
def built_in(embedder):
    return load_bank(prepare_bank(built_in_bank(), embedder))


@pytest.mark.parametrize("aggregation", ["mean", "max", "softmax"])
@pytest.mark.parametrize("block_rows", [32_768, 16])
def test_scores_equal_a_plain_search(monkeypatch, aggregation, block_rows):
    monkeypatch.setattr(index, "BLOCK_ROWS", block_rows)
    bank, queries = made_up(vectors(200, 16)), vectors(30, 16)
    tops = [np.sort(queries @ bank.vectors[side::2].T)[:, -5:] for side in (0, 1)]
    anomalous, normal = (
        {"mean": top.mean(1), "max": top.max(1), "softmax": (top * softmax(top / 0.1, 1)).sum(1)}[aggregation]
        for top in tops
    )
    found = scores(bank, queries, **BARE, k=5, aggregation=aggregation, temperature=0.1, bias=0.02)
    np.testing.assert_allclose(found, expit((anomalous - normal - 0.02) / 0.1), atol=1e-5)


def test_a_gpu_index_finds_the_same_sentences(gpu):
    bank, queries, rows = vectors(50_000, 64), vectors(100, 64), np.arange(50_000)
    np.testing.assert_array_equal(
        index.Index(bank, rows, use_gpu=True).search(queries, 5)[1], index.Index(bank, rows).search(queries, 5)[1]
    )


def test_the_built_in_bank_covers_what_it_says(built_in):
    rows = built_in.traces.to_pylist()
    assert len(built_in.settings) == 70
    assert all(
        {row["side"] for row in rows if row["setting"] == setting} == set(SIDES) for setting in built_in.settings
    )
    benchmarks = "abuse,arrest,arson,assault,burglary,explosion,fighting,road accident,robbery,"
    benchmarks += "shooting,shoplifting,stealing,vandalism,riot"
    assert {row["kind"] for row in rows if not row["setting"]} >= {
        *benchmarks.split(","),
        "fall",
        "intrusion",
        "flooding",
        "workplace accident",
    }


def test_running_is_normal_on_a_track_and_not_in_a_bank(embedder, built_in):
    running = embedder.tower.embed(["CCTV footage of people who are running"])
    assert scores(built_in, running, setting="running track") < 0.1 < 0.5 < scores(built_in, running, setting="bank")
    place = embedder.tower.embed(["a security camera's view of a swimming pool"])
    assert Retriever(built_in, TraceSettings()).context(place).setting == "swimming pool"


def test_short_gaps_merge_and_long_ones_do_not():
    bank = made_up(np.eye(2, dtype=np.float32))
    queries = bank.vectors[[1] * 3 + [0] * 3 + [1] * 6 + [0] * 3 + [1] * 7 + [0]]
    assert runs(scores(bank, queries, **BARE | {"merge_gap_seconds": 3}) >= 0.5).tolist() == [[3, 15], [22, 23]]


def test_a_camera_whose_view_looks_alarming_is_quiet_until_something_happens():
    margins = np.full(4000, 0.035)
    margins[2000:2020] = 0.06
    queries = np.stack([0.5 + margins, np.full(4000, 0.5), np.sqrt(0.75 - (0.5 + margins) ** 2)], axis=1).astype(
        np.float32
    )
    bank, default = made_up(np.eye(3, dtype=np.float32)[:2]), TraceSettings().camera_offset
    assert (scores(bank, queries, **BARE) > 0.5).all()
    assert runs(scores(bank, queries, **BARE | {"camera_offset": default}) > 0.5).tolist() == [[2000, 2020]]


def test_movement_counts_for_an_event_and_stillness_against():
    bank = made_up(np.eye(8, dtype=np.float32)[:2])
    moving = np.eye(8, dtype=np.float32)[2:]
    still, busy = (scores(bank, queries, bias=0, camera_offset=0)[2] for queries in (moving[[0] * 6], moving))
    assert (still, busy) == pytest.approx(expit(np.array([-1.5, 1.5]) * np.log(4)), abs=1e-6)


@pytest.mark.parametrize("cell_rows", [4096, 100])
def test_near_duplicates_merge_within_a_side(monkeypatch, cell_rows):
    monkeypatch.setattr(curation, "_CELL_ROWS", cell_rows)
    distinct = np.repeat(vectors(100, 32), 2, axis=0)
    bank = made_up(np.concatenate([distinct, unit(distinct + 0.001 * vectors(200, 32))]))
    assert curation.without_near_duplicates(bank.traces, bank.vectors, 0.98).tolist() == list(range(200))


def test_reducing_keeps_a_sentence_from_the_middle_of_each_cluster():
    centres = np.eye(8, dtype=np.float32)[:2]
    bank = made_up(np.concatenate([unit(np.tile(centres, (50, 1)) + 0.3 * vectors(100, 8)), centres]))
    assert curation.medoids(bank.traces, bank.vectors, 2).tolist() == [100, 101]
    all_alike = replace(bank, vectors=np.tile(centres, (51, 1)))
    assert len(set(curation.medoids(all_alike.traces, all_alike.vectors, 30))) == 30


@pytest.mark.parametrize("allowed", [0, 1, 5])
def test_calibration_stops_just_before_one_event_too_many(allowed):
    levels = np.convolve(np.random.default_rng(allowed).random(5000), np.ones(9) / 9, "valid")
    level = lowest_level(levels, np.ones(len(levels)), allowed)
    assert len(runs(levels > level)) == allowed == len(runs(levels >= level)) - 1


def with_margins(*margins):
    """A bank of a fight, a crash, a flood and a normal sentence, and embeddings with these margins over the last."""
    traces = [Trace("anomalous", kind, "", kind) for kind in ("fighting", "road accident", "flooding")]
    bank = Bank(as_table([*traces, Trace("normal", "", "", "calm")]), np.eye(5, dtype=np.float32)[:4], np.zeros(0))
    likeness = np.pad(np.array(margins), ((0, 0), (0, 1))) + 0.2
    return bank, np.c_[likeness, np.sqrt(1 - np.square(likeness).sum(axis=1))].astype(np.float32)


def moving(embeddings, abruptness=0.25):
    count = len(embeddings)
    return Motion(embeddings, np.arange(count + 1) / 2, np.zeros((count, 4)), np.full(count, abruptness))


def test_each_kind_has_its_own_bar_and_only_lasting_kinds_are_read_from_whole_pictures():
    bars, settings = {group.name: group.bar for group in BUILT_IN}, BARE | {"motion_weight": 0.015}
    bank, (calm, *seen) = with_margins([-0.1] * 3, [0.02, -0.1, -0.1], [-0.1, 0.02, -0.1], [0.1, 0.1, 0.04])
    found = scores(bank, np.array([calm, calm, seen[2]]), moving(np.array([seen[0], seen[1], calm])), **settings)
    leads = [0.02 - bars["violence"], 0.02 - bars["road accident"], 0.04 - 0.01 - bars["flooding"]]
    np.testing.assert_allclose(found, expit(np.array(leads) / 0.01), atol=1e-4)
    assert found[0] < 0.5 < found[1]


def test_abrupt_motion_counts_for_an_event_and_unknown_motion_for_nothing():
    bank, seen = with_margins([0.02, -0.1, -0.1])
    steady, usual, unknown, abrupt = (scores(bank, seen, moving(seen, each))[0] for each in (0, 0.25, np.nan, 1))
    assert steady < usual == unknown < 0.5 < abrupt


@pytest.mark.parametrize("usual", [-0.04, 0.03])
def test_a_learned_bar_keeps_hours_of_the_same_camera_quiet_and_moves_either_way(usual):
    group, random = Group("fall", frozenset(), 0.02), np.random.default_rng(0)
    sample, later = (random.gumbel(usual, 0.002, 20 * minutes) for minutes in (60, 600))
    bar = learn_bars([Margins(3600, {group: sample})], events_per_hour=1)["fall"]
    assert (bar > group.bar) == (usual > 0)
    assert (later > bar).sum() <= 10
    assert bar < 0.005 if usual < 0 else bar < sample.max() + 0.003

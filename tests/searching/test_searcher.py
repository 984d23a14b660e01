import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import framesift
from framesift.arrays import unit
from framesift.job import Job
from framesift.searching import index
from framesift.searching.searcher import Searcher, moments
from framesift.store import Store
from tests.support import footage
from tests.support.tables import add_features


def test_a_sentence_finds_its_moment_without_the_footage(demo, demo_copy, tmp_path):
    away = shutil.move(demo.footage, tmp_path / "away")
    try:
        best, *others = framesift.search(demo_copy, "a car on fire")
    finally:
        shutil.move(away, demo.footage)
    assert (best.video, best.start_seconds >= 7.4) == ("footage/car_fire.mp4", True)
    assert all(
        hit.video != best.video or hit.end_frame <= best.start_frame or hit.start_frame >= best.end_frame
        for hit in others
    )


def test_a_picture_finds_its_own_frame_and_a_page_shows_the_hits(demo, tmp_path, browse):
    Image.fromarray(footage.decoded(demo.footage / "car_fire.mp4")[165]).save(picture := tmp_path / "<i>.png")
    hits = framesift.search(demo.out, image=picture, limit=2, page=tmp_path / "hits.html")
    assert (hits[0].video, hits[0].frame, hits[0].score > 0.999) == ("footage/car_fire.mp4", 165, True)
    page = browse(tmp_path / "hits.html")
    expect(page.locator("h1")).to_contain_text("<i>.png")
    assert page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)") == [480, 480]


def test_hits_equal_a_plain_scan_as_the_archive_changes(tmp_path, clip, monkeypatch):
    monkeypatch.setattr(index, "_SEGMENT_ROWS", 100)
    random, store, videos = np.random.default_rng(0), Store.open(str(tmp_path), create=True), {}
    for names in ("abcde", "bf"):
        for name in names:
            videos[name] = random.normal(size=(60, 32))
            add_features(store, "clip", clip.values(), name, embedding=videos[name])
        query = unit(videos["b"][17])
        hits = Searcher(store, Job().clip).nearest(query, 1000)
        assert (hits[0].video, hits[0].start_frame, hits[0].seconds) == ("b", 272, 8.75)
        for name, vectors in videos.items():
            assert max(hit.score for hit in hits if hit.video == name) == pytest.approx(
                (unit(vectors) @ query).max(), abs=1e-3
            )


def test_neighbouring_hits_merge_within_a_video_only():
    scores = np.array([0.1, 0.295, 0.1, 0.3, 0.25, 0.2, *[0.1] * 8, 0.28, 0.279])
    assert moments(scores, np.array([0] * 15 + [1]), 3) == [(1, 3, 3), (14, 14, 14), (15, 15, 15)]


@pytest.mark.parametrize(
    ("query", "message"), [({}, "give a sentence"), ({"image": __file__}, "not a readable picture")]
)
def test_a_bad_query_is_refused(demo, query, message):
    with pytest.raises(framesift.UsageError, match=message):
        framesift.search(demo.out, **query)

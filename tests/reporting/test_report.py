"""The report, opened from disk in a real browser."""

import csv
import os
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import framesift
from tests.support import processes
from tests.support.tables import store_with_scores

MARKUP = "</script><img src=x onerror=alert(1)>\x1b[2J"


def bump(height, frames=100):
    return np.where((np.arange(frames) >= 50) & (np.arange(frames) < 75), height, 0.1)


def test_the_first_screen_shows_the_event_and_its_clip_plays(demo, browse):
    page = browse(demo.out / "report/index.html")
    expect(page.locator(".totals").first).to_contain_text("0.4 min")
    expect(page.locator(".troubles")).to_contain_text("footage/cut_off.mp4 failed: no moov atom")
    card = page.locator("#event-list .card")
    expect(card).to_have_count(1)
    expect(card).to_be_in_viewport(ratio=1)
    expect(card).to_contain_text("more like")
    assert card.locator("video").evaluate(
        "async v => { v.muted = true; await v.play(); return [v.videoWidth, v.duration > 3] }"
    ) == [480, True]
    card.get_by_text("Heat map").click()
    expect(heat := card.locator(".heat img")).to_have_js_property("naturalWidth", 480)
    red, _, blue = np.asarray(Image.open(demo.out / "report" / heat.get_attribute("src")), float).transpose(2, 0, 1)
    assert (red - blue)[110:210, 200:300].mean() > 40 + (red - blue)[:50].mean()  # The flames, against the sky.
    card.get_by_role("link").click()
    start, width = (float(page.locator(".timeline .event").get_attribute(name)) for name in ("x", "width"))
    assert (6.5 <= start / 15 <= 10, start + width) == (True, 240)
    expect(page.locator("#video")).to_contain_text("Nearest normal")


def test_events_filter_and_metrics_show_also_on_a_phone(tmp_path, browse):
    march, april = (datetime(2026, month, 1, tzinfo=UTC) for month in (3, 4))
    store_with_scores(tmp_path, {"north/fall1.mp4": bump(0.9), "north/fire1.mp4": bump(0.6)}, recorded_at=march)
    store_with_scores(tmp_path, {"south/fall2.mp4": bump(0.7), "south/calm.mp4": bump(0.2)}, recorded_at=april)
    store_with_scores(tmp_path, {"north/fall1.mp4": bump(0.0), "south/calm.mp4": bump(0.2)}, name="other")
    (tmp_path / "truth.txt").write_text(
        "fall1.mp4 Fall 50 75\nfire1.mp4 Fire 40 80\ncalm.mp4 Normal\nlost.mp4 Fall 1 2"
    )
    framesift.evaluate(tmp_path, tmp_path / "truth.txt")
    page = browse(framesift.report(tmp_path, name="model"), width=375)
    names = page.locator("#event-list a")
    expect(names).to_have_text(["north/fall1.mp4", "south/fall2.mp4", "north/fire1.mp4"])
    for label, value, expected in [
        ("Kind", "fall", ["north/fall1.mp4", "south/fall2.mp4"]),
        ("Folder", "north/", ["north/fall1.mp4", "north/fire1.mp4"]),
        ("Lowest score", "0.8", ["north/fall1.mp4"]),
        ("From", "2026-04-01", ["south/fall2.mp4"]),
        ("To", "2026-03-01", ["north/fall1.mp4", "north/fire1.mp4"]),
    ]:
        field = page.locator("#filters label").filter(has_text=label).last.locator("select, input")
        choose = field.select_option if label in ("Kind", "Folder") else field.fill
        choose(value)
        expect(names).to_have_text(expected)
        choose("")
    names.last.click()
    expect(page.locator(".timeline .truth")).to_have_attribute("width", "40")
    page.get_by_role("link", name="Metrics").click()
    expect(page.get_by_role("img")).to_have_count(2)
    for text in ("1 annotated videos are missing", "Fire", "other"):
        expect(page.locator("#metrics")).to_contain_text(text)
    for section in ("events", "videos", "video/0", "metrics"):
        page.evaluate("section => { location.hash = section }", section)
        expect(page.locator(f"#{section.partition('/')[0]}")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_users_text_stays_text_in_the_page_the_terminal_and_the_csv(tmp_path, browse):
    video = f"=cmd|{MARKUP}.mp4"
    store_with_scores(tmp_path, {video: bump(0.9)}, reason=f"+{MARKUP}", status="partial", error=MARKUP)
    page = browse(framesift.report(tmp_path))
    assert page.locator("#event-list a").text_content() == video
    page.locator("#event-list a").click()
    expect(page.locator("#video .card")).to_contain_text("onerror=alert(1)")
    expect(page.locator("img")).to_have_count(0)
    with (tmp_path / "report/events.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["video"], row["reason"], row["start_seconds"]) == (f"'{video}", f"'+{MARKUP}", "2.0")
    printed = processes.framesift("status", tmp_path).stdout
    assert ("\x1b" in printed, "\\x1b[2J" in printed) == (False, True)


def test_pictures_can_be_left_out_and_sources_can_be_gone(demo, demo_copy, browse):
    framesift.report(demo_copy, report={"pictures": 0, "clips": 0})
    assert not os.listdir(demo_copy / "report/media")
    away = shutil.move(demo.footage, demo_copy.parent / "away")
    try:
        page = browse(framesift.report(demo_copy))
    finally:
        shutil.move(away, demo.footage)
    expect(page.locator("#event-list .card")).to_have_count(1)
    expect(page.locator(".media")).to_have_count(0)


def test_an_unknown_score_set_is_named(demo_copy):
    with pytest.raises(framesift.UsageError, match="no scores 'trm'; OUT has trace"):
        framesift.report(demo_copy, name="trm")

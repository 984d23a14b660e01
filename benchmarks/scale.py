"""Time and memory on large inputs, which are made up. It needs about 10 GB of memory and of temporary space."""

import argparse
import multiprocessing
import os
import shutil
import statistics
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

import framesift
from benchmarks.measuring import (
    FPS,
    SNIPPET_FRAMES,
    command,
    copies,
    describe_machine,
    film,
    median_seconds,
    print_headings,
    print_row,
    seconds_of,
)
from framesift.arrays import unit
from framesift.extraction import plan
from framesift.extraction.identity import identify
from framesift.files import locate
from framesift.job import Job
from framesift.scorers.trace import bank_making, embedding
from framesift.scorers.trace.bank import Trace, as_table
from framesift.scorers.trace.bank_files import built_in_bank, write_bank
from framesift.sources.discovery import Discovery
from framesift.stages.extract import find_videos
from framesift.stages.recipes import recipes_of
from framesift.store import Store, VideoRow
from framesift.store.placing import place_videos
from tests.support.browser import chromium
from tests.support.tables import add_features, store_with_scores

# Four times cheaper than the default, so that what each file costs weighs four times more.
CHEAP_CLIP = (
    "--encoder=clip",
    "--set",
    "clip.model=timm/vit_base_patch32_clip_224.openai",
    "--set",
    "span_seconds=1e6",
)
OFTEN = 0.1  # seconds between readings of memory, for jobs with a limit on it: their peaks are brief


def spent(cost):
    return f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB"


def clip_store(out, videos):
    """4,000 snippets each, which is 33 minutes."""
    store, recipe, random = (
        Store.open(str(out), create=True),
        embedding.text_model(Job().clip).values(),
        np.random.default_rng(0),
    )
    for number in range(videos):
        drift = 0.01 * random.standard_normal((4000, 512), np.float32).cumsum(axis=0)
        add_features(store, "clip", recipe, f"{number}.mp4", embedding=random.standard_normal(512, np.float32) + drift)
    return store


def scoring(folder):
    seconds = sum(row.seconds for row in clip_store(folder, 250).videos.all().values())
    embedding.prepare_bank(built_in_bank(), embedding.Embedder(embedding.text_model(Job().clip), Job().trace))
    cost = command("score", folder)
    yield (
        f"TRACE scoring of {seconds / 3600:.0f} h",
        f"{seconds / cost.seconds:,.0f} times real time; {spent(cost)}",
    )


def search(folder):
    from framesift.searching.searcher import Searcher

    searcher = Searcher(clip_store(folder, 250), Job().clip)
    yield "Search in a million snippets, first time (builds the index)", spent(command("search", folder, "a fence"))
    searcher.by_text("a dog", 20)
    yield "The same, model loaded", f"{median_seconds(lambda: searcher.by_text('a person climbing a fence', 20)):.2f} s"


def clips(folder):
    def extract(source):
        return command("extract", source, "--out", folder / f"{source.name}.out", *CHEAP_CLIP)

    many = extract(copies(film(folder / "clips/clip.mp4", 2 * FPS), 2000))
    tenth, whole = (extract(film(folder / f"{seconds}.mp4", seconds * FPS)) for seconds in (400, 4000))
    yield (
        "2,000 two-second clips, against one file (ViT-B/32)",
        f"{whole.seconds / many.seconds:.2f} of its rate; {spent(many)}",
    )
    yield (
        "A 4,000 s video, against a 400 s one, unsplit",
        f"{whole.gigabytes / tenth.gigabytes:.2f} times the memory; {spent(whole)}",
    )


def planning(folder):
    for count in (10_000, 100_000):
        for number in range(count):
            (camera := folder / f"{count}/cctv/{number // 1000}").mkdir(parents=True, exist_ok=True)
            (camera / f"{number}.mp4").touch()
        job = Job(sources=(str(folder / f"{count}/cctv"),))
        store = Store.open(str(folder / f"{count}/out"), create=True)
        recipe, tasks = recipes_of(store, job)["clip"], []

        def first_plan(store=store, job=job, recipe=recipe, tasks=tasks):
            tasks += plan.pending(
                store, identify(store, find_videos(store, job), {}), {}, {"clip": recipe}, False, (), {}
            )

        planned = seconds_of(first_plan)
        store.features("clip").begin(recipe.values(), {})
        Path(store.features("clip").address).mkdir(parents=True)
        for task in tasks:
            store.videos.put(
                VideoRow(task.video, task.source.uri, "ok", task.source.stamp, source=task.source.to_json(), lenses=[])
            )
            Path(store.features("clip").tables[0].file(task.video).uri).touch()
        store.videos.all(update_index=True)
        yield (
            f"Planning {count:,} videos; resuming them",
            f"{planned:.1f} s; {spent(command('extract', *job.sources, '--out', store.root))}",
        )


def evaluation(folder):
    from sklearn.metrics import average_precision_score, roc_auc_score

    random, labels = np.random.default_rng(0), np.zeros((2000, 50_000), bool)
    labels[::2, 10_000:20_000] = True
    scores = 0.8 * random.random(labels.shape, np.float32) + np.float32(0.2) * labels
    store = store_with_scores(folder, {f"v{number}.mp4": row for number, row in enumerate(scores)}, threshold=1)
    (folder / "truth.txt").write_text(
        "".join(f"v{n} Normal\n" if n % 2 else f"v{n} 10000 20000\n" for n in range(2000))
    )
    cost = command("evaluate", folder, "--annotations", folder / "truth.txt", every=OFTEN)
    found = store.metrics("model").read_json()
    errors = [
        abs(found[name] - oracle(labels.ravel(), scores.ravel()))
        for name, oracle in {"auc": roc_auc_score, "ap": average_precision_score}.items()
    ]
    yield (
        "Evaluating 100 million frames, each with its own score",
        f"{spent(cost)}; within {max(errors):.0e} of scikit-learn",
    )


def trm(folder):
    store, random = Store.open(str(folder / "out"), create=True), np.random.default_rng(0)
    for video, length in {"a": 50, "b": 50, "long": 61_000}.items():
        add_features(store, "i3d", {"encoder": "i3d"}, video, embedding=random.random((length, 1024), np.float32))
    (folder / "labels.csv").write_text("a,0\nb,1")
    framesift.train_trm(store.root.uri, model=folder / "model", train_split=folder / "labels.csv", trm={"epochs": 1})
    cost = command("score", store.root, "--model", folder / "model", every=OFTEN)
    yield "TRM/ESM scoring of 61,000 snippets", f"{spent(cost)}; {cost.largest_gigabytes:.2f} GB in the worker"


def _million_traces(folder):
    """In a process of its own. Random vectors stand in for the text tower, which needs hours on a CPU for these."""
    from framesift.scorers.trace.detector import Detector, Pictures, Tailoring
    from framesift.scorers.trace.retrieval import Retriever

    def own_memory():  # the vectors are mapped from disk, and the system takes those pages back at will
        return 1e-6 * int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])

    def embed(texts):
        peaks.append(own_memory())
        return unit(random.standard_normal((len(texts), 512), np.float32))

    os.environ["FRAMESIFT_CACHE"], random, peaks = str(folder / "cache"), np.random.default_rng(0), []
    sentences = (Trace(("anomalous", "normal")[n % 2], "kind", "", f"sentence number {n}") for n in range(1_000_000))
    write_bank(file := locate(folder / "bank.csv"), as_table(sentences))
    job = Job.load(None, {"trace.templates": ["{}"]})
    embedder = embedding.Embedder(embedding.text_model(job.clip), job.trace)
    with mock.patch.object(embedding.Embedder, "tower", SimpleNamespace(embed=embed)):
        built = seconds_of(
            lambda: bank_making.build_bank(embedder, [file.uri], locate(folder / "built.csv"), False, 0.98)
        )
        retriever = Retriever(embedding.load_bank(embedding.prepare_bank(file, embedder)), job.trace)
    pictures = Pictures([embed(range(1000))], np.arange(1001) * SNIPPET_FRAMES / FPS)
    searched = seconds_of(lambda: Detector(retriever, job.trace).evidence(pictures, None, Tailoring()))
    return f"{built:.0f} s; {searched:.0f} s; {max(*peaks, own_memory()):.2f} GB besides the mapped vectors"


def bank(folder):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield (
            "A million traces: building, without the text tower; searching for 1,000 snippets",
            pool.apply(_million_traces, [folder]),
        )


def report(folder):
    scores = np.where(np.arange(3000) // 300 == 4, 0.9, 0.1)
    store_with_scores(folder, {f"cam{n % 50}/fall{n}.mp4": scores for n in range(10_000)}).videos.all(update_index=True)
    cost = command("report", folder)
    with chromium(shutil.which("chromium")) as browser:

        def open_page():
            (page := browser.new_page()).goto((folder / "report/index.html").as_uri())
            page.wait_for_selector(".card")

        yield (
            "A report on 10,000 videos and events: building; opening",
            f"{spent(cost)}; {median_seconds(open_page):.2f} s",
        )


def review(folder):
    """100,000 ten-minute videos from 50 cameras, one in ten with an event. The scores are two frames long."""
    start = datetime(2026, 3, 1)
    names = (f"cam{n % 50}/{start + timedelta(minutes=10 * (n // 50)):%Y-%m-%d/%H%M%S}.mp4" for n in range(100_000))
    scores = {name: [0.9 * (number // 50 % 10 == 0), 0] for number, name in enumerate(names)}
    with mock.patch.object(os, "fsync"), store_with_scores(folder, scores, seconds=600).writing() as store:
        place_videos(store)
        store.events("model").read(update_index=True)
    listing = statistics.median(command("events", folder, "--json", every=None).seconds for _ in range(3))
    with chromium(shutil.which("chromium")) as browser, framesift.review(folder) as server:

        def open_page():
            (page := browser.new_page()).goto(server.url)
            page.wait_for_selector("#queue li")

        yield (
            "100,000 videos and 10,000 incidents: `events --json`; the review page",
            f"{listing:.1f} s; {median_seconds(open_page):.1f} s",
        )


def playback(folder):
    """The worst case: the incident begins just before a keyframe, in groups of 250 pictures."""
    video = film(folder / "gate/a.mp4", 20 * FPS, (1920, 1080), keyframe_interval=250)
    (source,) = Discovery(locate(folder), locate(folder)).footage([str(video)]).videos
    store_with_scores(folder / "out", {"a.mp4": np.where(np.arange(500) // 138 == 2, 0.9, 0)}, source=source.to_json())
    with chromium(shutil.which("chromium")) as browser, framesift.review(folder / "out") as server:
        page = browser.new_page()

        def start():
            page.goto(server.url)
            page.wait_for_function("() => document.getElementById('player').currentTime > 0")

        yield "From opening the review page to a 1080p incident playing", f"{seconds_of(start):.1f} s"


BENCHMARKS = {
    each.__name__: each for each in (scoring, search, clips, planning, evaluation, trm, bank, report, review, playback)
}


def run(names):
    print_headings("Job", "Measured")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for row in BENCHMARKS[name](Path(folder)):
                print_row(*row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    names = parser.parse_args().only
    print(describe_machine())
    run(names)


if __name__ == "__main__":
    main()

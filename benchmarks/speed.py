"""The table in docs/performance.md: each job beside its ceiling and the usual way. Uses one GPU if there is one.

CLIP has OpenAI's weights. I3D and TimeSformer have their full size and seeded random weights, which take as long.
The row on a bucket needs FRAMESIFT_TEST_S3, as the tests do.
"""

import argparse
import itertools
import math
import os
import shutil
import statistics
import tempfile
from pathlib import Path

import torch

from benchmarks import baseline, bucket, ceilings, driver, still, stock_i3d
from benchmarks.measuring import (
    CORES,
    FPS,
    REPEATS,
    SNIPPET_FRAMES,
    Row,
    command,
    copies,
    describe_machine,
    film,
    print_headings,
    print_row,
)
from framesift.job import Job

SIZES = {"240p": (320, 240), "1080p": (1920, 1080)}
RECIPES = {
    "clip": (["clip"], 1),
    "i3d": (["i3d"], 1),
    "i3d-10-crops": (["i3d"], 10),
    "all-three": (["clip", "i3d", "timesformer"], 1),
}
CASES = [("clip", "240p"), ("clip", "1080p"), ("i3d", "240p"), ("all-three", "240p")]
CASES += [("i3d", "1080p"), ("i3d-10-crops", "240p")] * torch.cuda.is_available()
ON_GPU = ceilings.DEVICE.type == "cuda"
DECODERS = CORES - 1 if ON_GPU else CORES
VIDEOS_PER_WINDOW = 2 * DECODERS if ON_GPU else 2
WINDOW_SECONDS = 6


def seeded_weights(folder):
    from transformers import TimesformerConfig, TimesformerModel

    torch.manual_seed(0)
    TimesformerModel(TimesformerConfig()).save_pretrained(folder / "timesformer")
    return {"i3d.weights": stock_i3d.save_seeded(folder / "i3d.pt"), "timesformer.weights": folder / "timesformer"}


def encoders_alone(bare):
    gflops = ceilings.matrix_gflops()
    for name, encoder in bare.items():
        title = f"`{name}` alone, at a cosine of {encoder.cosine_to_float32():.4f} to float32"
        yield Row(title, "inputs/s", encoder.inputs_per_second(), gflops / ceilings.GFLOP[name])


def steady_videos_per_second(out):
    """The median over windows of commits. The first, with the start-up, and the last, which drains, are left out."""
    times = sorted(path.stat().st_mtime for path in next((out / "features").iterdir()).iterdir())[
        VIDEOS_PER_WINDOW - 1 :: VIDEOS_PER_WINDOW
    ]
    return statistics.median(VIDEOS_PER_WINDOW / (end - start) for start, end in itertools.pairwise(times[:-1]))


def extraction(folder, weights, bare, recipe, size):
    encoders, crops = RECIPES[recipe]
    settings = weights | {"i3d.crops": crops, "resources.gpus": int(ON_GPU)}
    job = Job.load(None, settings, {"encoders": encoders})

    def encoder_rate():
        return 1 / sum(job.spec(name).crops / bare[name].inputs_per_second() for name in encoders)

    sample = film(folder / "sample/video.mp4", 8 * SNIPPET_FRAMES, SIZES[size])
    decoding, before = 8 * ceilings.decoded_videos_per_second(job, sample, DECODERS), encoder_rate()
    snippets = math.ceil(min(decoding, before) * WINDOW_SECONDS / VIDEOS_PER_WINDOW)
    snippets = -(-snippets // 8) * 8 if "clip" in encoders else snippets  # whole batches, so that commits come evenly
    video = film(folder / "footage/video.mp4", snippets * SNIPPET_FRAMES, SIZES[size])
    flags = [f"--encoder={name}" for name in encoders] + [f"--set={key}={value}" for key, value in settings.items()]
    footage = copies(video, (REPEATS + 2) * VIDEOS_PER_WINDOW)
    command("extract", footage, "--out", folder / "out", *flags, every=None)
    rate, encoding = snippets * steady_videos_per_second(folder / "out"), (before + encoder_rate()) / 2

    short = math.ceil(min(snippets, rate))
    video = film(folder / "baseline/video.mp4", short * SNIPPET_FRAMES, SIZES[size])
    usual = short * baseline.videos_per_second(job, video, 1 if ON_GPU else CORES)
    shutil.rmtree(folder)
    yield Row(f"`{recipe}` on {size}", "snippets/s", rate, min(encoding, decoding), usual)


def free_network(folder):
    for size, snippets in {"240p": 400, "1080p": 30}.items():
        video = film(folder / f"{size}.mp4", snippets * SNIPPET_FRAMES, SIZES[size])
        for title, replayed in {"one decoder": False, "decoding replayed": True}.items():
            rate = ceilings.worker_snippets_per_second(video, replayed)
            yield Row(f"A worker with a free network, {title}, {size}", "snippets/s", rate)


def start_up(folder):
    video = film(folder / "video.mp4", 8 * FPS)

    def timed(title, arguments, cache):
        costs = (
            command(*arguments(turn), env={"FRAMESIFT_CACHE": str(folder / f"cache{cache(turn)}")}, every=None)
            for turn in range(REPEATS)
        )
        return Row(title, "s", statistics.median(cost.seconds for cost in costs))

    yield timed(
        "An 8-second video to its report, the first time", lambda n: ("run", video, "--out", folder / f"a{n}"), int
    )
    for title, arguments in {
        "The same, with the bank embedded": lambda n: ("run", video, "--out", folder / f"b{n}"),
        "A rerun with nothing to do": lambda n: ("run", video, "--out", folder / "b0"),
        "A text search": lambda n: ("search", folder / "b0", "a fence"),
    }.items():
        yield timed(title, arguments, lambda n: 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("encoders", "extraction", "still", "bucket", "worker", "driver", "start-up")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args().only
    print(describe_machine())
    with tempfile.TemporaryDirectory() as temporary:
        weights = seeded_weights(folder := Path(temporary))
        bare = {name: ceilings.BareEncoder(Job.load(None, weights), name) for name in ceilings.GFLOP}
        rows = {
            "encoders": encoders_alone(bare),
            "extraction": (row for case in CASES for row in extraction(folder / "case", weights, bare, *case)),
            "still": still.rows(folder / "still"),
            "bucket": bucket.rows(folder / "bucket") if "FRAMESIFT_TEST_S3" in os.environ else (),
            "worker": free_network(folder / "free"),
            "driver": driver.rows(folder / "driver"),
            "start-up": start_up(folder / "start"),
        }
        print_headings("Job", "Unit", "framesift", "Ceiling", "Of it", "Usual way", "Over it")
        for title, unit, rate, *others in itertools.chain.from_iterable(rows[name] for name in chosen):
            print_row(title, unit, rate, *(cell for x in others for cell in ((x, rate / x) if x else ("", ""))))


if __name__ == "__main__":
    main()

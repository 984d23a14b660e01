"""Extraction against its ceilings and the usual research loop; then start-up and scoring. Uses one GPU if there is one.

CLIP has OpenAI's weights. I3D and TimeSformer have their full size and seeded random weights, which take as long.
"""

import argparse
import itertools
import math
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks import baseline, ceilings, scale, still, stock_i3d
from benchmarks.measuring import (
    CORES,
    FPS,
    REPEATS,
    SNIPPET_FRAMES,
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
ON_GPU = ceilings.DEVICE.type == "cuda"
DECODERS = CORES - 1 if ON_GPU else CORES
VIDEOS_PER_WINDOW = 2 * DECODERS if ON_GPU else 2
WINDOW_SECONDS = 6


def seeded_weights(folder):
    from transformers import TimesformerConfig, TimesformerModel

    torch.manual_seed(0)
    TimesformerModel(TimesformerConfig()).save_pretrained(folder / "timesformer")
    return {"i3d.weights": stock_i3d.save_seeded(folder / "i3d.pt"), "timesformer.weights": folder / "timesformer"}


def encoders_alone(job):
    gflops, bare = ceilings.matrix_gflops(), {name: ceilings.BareEncoder(job, name) for name in ceilings.GFLOP}
    print(f"Matrix product: {gflops:,.0f} GFLOP/s")
    print_headings("Encoder alone", "inputs/s", "of the matrix product", "cosine to float32")
    for name, encoder in bare.items():
        rate = encoder.inputs_per_second()
        print_row(name, rate, rate * ceilings.GFLOP[name] / gflops, f"{encoder.cosine_to_float32():.5f}")
    return bare


def steady_videos_per_second(out):
    """The median over windows of commits. The first, with the start-up, and the last, which drains, are left out."""
    times = sorted(path.stat().st_mtime for path in (out / "videos").iterdir())[
        VIDEOS_PER_WINDOW - 1 :: VIDEOS_PER_WINDOW
    ]
    return statistics.median(VIDEOS_PER_WINDOW / (end - start) for start, end in itertools.pairwise(times[:-1]))


def extraction(folder, weights, bare, recipe, size):
    """A row of the table. Rates are in snippets a second."""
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
    cost = command("extract", footage, "--out", folder / "out", *flags, every=3 * WINDOW_SECONDS)
    rate, encoding = snippets * steady_videos_per_second(folder / "out"), (before + encoder_rate()) / 2

    short = math.ceil(min(snippets, 2 * rate))
    video = film(folder / "baseline/video.mp4", short * SNIPPET_FRAMES, SIZES[size])
    usual = [short * baseline.videos_per_second(job, video, processes) for processes in (1, CORES)]
    shutil.rmtree(folder)
    ratios = [rate / other for other in (min(encoding, decoding), *usual)]
    return recipe, size, encoding, decoding, *usual, rate, *ratios, cost.gigabytes, cost.stdout.splitlines()[-1]


def free_network(folder):
    print_headings("A worker whose network costs nothing", "snippets/s with one decoder", "with decoding replayed")
    for size, snippets in {"240p": 400, "1080p": 30}.items():
        video = film(folder / f"{size}.mp4", snippets * SNIPPET_FRAMES, SIZES[size])
        print_row(size, *(ceilings.worker_snippets_per_second(video, replayed) for replayed in (False, True)))


def start_up(folder):
    video, runs = film(folder / "video.mp4", 8 * FPS), range(REPEATS)
    timed = partial(command, every=None)
    print_headings("Command", "seconds")
    for name, costs in {
        "--help": (timed("--help") for _ in runs),
        "An 8-second video to scores, the bank not yet embedded": (
            timed("run", video, "--out", folder / f"cold{n}", env={"FRAMESIFT_CACHE": str(folder / f"cache{n}")})
            for n in runs
        ),
        "The same, later": (
            timed("run", video, "--out", folder / f"warm{n}", env={"FRAMESIFT_CACHE": str(folder / "cache0")})
            for n in runs
        ),
        "A rerun with nothing to do": (timed("run", video, "--out", folder / "warm0") for _ in runs),
    }.items():
        print_row(name, statistics.median(cost.seconds for cost in costs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="*", choices=RECIPES, default=RECIPES)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=SIZES)
    parser.add_argument("--extraction-only", action="store_true")
    chosen = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as temporary:
        weights = seeded_weights(folder := Path(temporary))
        bare = encoders_alone(Job.load(None, weights))
        print_headings(
            *(
                "Recipe",
                "Footage",
                "encoders alone",
                "decoding alone",
                "baseline",
                "baseline, one per core",
                "framesift",
            ),
            *("over its ceiling", "over the baseline", "over one per core", "peak GB", "time per stage"),
        )
        for recipe, size in itertools.product(chosen.recipes, chosen.sizes):
            print_row(*extraction(folder / "case", weights, bare, recipe, size))
        if not chosen.extraction_only:
            still.table(folder / "still", files=8 * CORES, turns=2)
            free_network(folder / "free")
            start_up(folder / "start")
            scale.run(["scoring"])


if __name__ == "__main__":
    main()

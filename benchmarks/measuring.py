"""Clocks, memory gauges and test footage."""

import os
import platform
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import psutil
from scipy import ndimage

FPS = 30
SNIPPET_FRAMES = 16
REPEATS = 3
CORES = len(psutil.Process().cpu_affinity())


class Row(NamedTuple):
    title: str
    unit: str
    figure: float
    ceiling: float | None = None
    usual: float | None = None


def describe_machine():
    import torch

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{CORES} {platform.machine()} cores, {gpu}, torch {torch.__version__}"


def in_turns(*works, turns=2):
    """The median seconds of each. Each is given the number of its turn."""
    seconds = [[seconds_of(partial(work, turn)) for work in works] for turn in range(turns)]
    return [statistics.median(each) for each in zip(*seconds, strict=True)]


def print_row(*cells):
    print(
        "| " + " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_headings(*headings):
    print()
    print_row(*headings)
    print_row(*["---"] * len(headings))


def seconds_of(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work):
    return statistics.median(seconds_of(work) for _ in range(REPEATS))


@dataclass
class Cost:
    seconds: float
    gigabytes: float  # the peak over all its processes, Ray's too, with shared pages counted once
    largest_gigabytes: float  # the peak of any one process
    stdout: str


def command(*arguments, env=None, every=1):
    """Run the framesift command, and read its memory `every` few seconds, or never. Each reading stalls it a little."""
    started, peak, largest = time.perf_counter(), 0, 0
    process = psutil.Popen(
        [sys.executable, "-m", "framesift", *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
    )
    while True:
        with suppress(subprocess.TimeoutExpired):
            stdout, _ = process.communicate(timeout=every)
            break
        with suppress(psutil.Error):
            sizes = [each.memory_full_info().pss for each in [process, *process.children(recursive=True)]]
            peak, largest = max(peak, sum(sizes)), max(largest, *sizes)
    if process.returncode:
        raise SystemExit(f"framesift {arguments[0]} ended with status {process.returncode}")
    return Cost(time.perf_counter() - started, peak / 1e9, largest / 1e9, stdout)


def film(path, frames, size=(320, 240), keyframe_interval=60, bit_rate_per_pixel=2, seed=0):
    """H.264 of a texture that pans, at about a surveillance camera's bit rate."""
    width, height = size
    noise = np.random.default_rng(seed).normal(size=(height, 2 * width, 3)).astype(np.float32)
    texture = ndimage.gaussian_filter(noise, (2, 2, 0))
    texture = (128 + 60 * texture / texture.std()).clip(0, 255).astype(np.uint8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "g": str(keyframe_interval)})
        stream.width, stream.height, stream.bit_rate = width, height, max(300_000, bit_rate_per_pixel * width * height)
        for number in range(frames):
            left = 2 * number % width
            container.mux(stream.encode(av.VideoFrame.from_ndarray(texture[:, left : left + width].copy(), "rgb24")))
        container.mux(stream.encode(None))
    return Path(path)


def copies(video, count):
    """Fill the video's folder, without using disk space."""
    for number in range(1, count):
        os.link(video, video.with_stem(f"{video.stem}-{number}"))
    return video.parent

"""How much footage some tasks hold, and what they would take on this machine, from a sample of them."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import av
import torch

from framesift.encoders.network import Network
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import StorageError, VideoError
from framesift.extraction.networks import load_networks
from framesift.extraction.tasks import Task
from framesift.files import Location
from framesift.sources.reading import open_source, unpack_containers
from framesift.video.pictures import Frame
from framesift.video.reader import open_video
from framesift.video.sequences import PictureSequence

_SAMPLE = 100
_FRAMES_TIMED = 12
_FILE_BYTES = 5000  # Parquet's own, for each video in each table.
_FRAME_BYTES = 8  # Each table has every frame's time.


@dataclass(frozen=True)
class Estimate:
    footage_seconds: float = 0
    bytes: int = 0
    seconds: float = 0  # Still footage takes less.


class _Length(NamedTuple):
    seconds: float
    frames: float
    decode_seconds: float


def estimate(
    tasks: list[Task], recipes: dict[str, FeatureRecipe], unpacked: Location, cores: int, device: str
) -> Estimate:
    by_size = sorted(tasks, key=lambda task: task.source.size)
    stride = math.ceil(len(tasks) / _SAMPLE)
    sample = by_size[(len(tasks) - 1) % stride :: stride]  # It ends with the largest.
    scale = sum(task.source.size for task in tasks) / max(1, sum(task.source.size for task in sample))
    networks = load_networks(recipes, torch.device(device))
    costs = {name: _input_cost(networks[name], recipe) for name, recipe in recipes.items()}
    footage = decoding = encoding = size = 0.0
    for task in sample:
        length = _measure(task, unpacked)
        footage, decoding = footage + length.seconds, decoding + length.decode_seconds
        size += _FRAME_BYTES * length.frames * (len(task.recipes) + 1)
        for name in task.recipes:
            snippets = recipes[name].snippets
            ticks = length.seconds * snippets.fps if snippets.fps else length.frames
            inputs = math.ceil(ticks / snippets.snippet_frames) * recipes[name].spec.crops
            encoding, size = encoding + inputs * costs[name][0], size + inputs * costs[name][1]
    seconds = (decoding + encoding) / cores if device == "cpu" else max(decoding / cores, encoding)
    files = sum(len(task.recipes) + 3 for task in tasks)
    return Estimate(scale * footage, round(scale * size) + _FILE_BYTES * files, scale * seconds)


def _measure(task: Task, unpacked: Location) -> _Length:
    """By its headers and its first frames. A video that cannot be read takes nothing."""
    with suppress(StorageError, VideoError, av.FFmpegError):
        unpack_containers(task.source, unpacked)
        with open_source(task.source, unpacked) as window:
            if places := task.source.places:
                pace = _seconds_per_frame(PictureSequence(window.buffered(), places, task.picture_fps).frames())
                return _Length(len(places) / task.picture_fps, len(places), pace * len(places))
            with open_video(window.buffered(), track=task.source.track) as video:
                pace, step = _seconds_per_frame(video.frames()), video.clock.step_seconds
                seconds = video.stated_seconds or (video.count_packets() + _FRAMES_TIMED) * step
                return _Length(seconds, seconds / step, pace * seconds / step)
    return _Length(0, 0, 0)


def _seconds_per_frame(frames: Iterator[Frame]) -> float:
    next(frames)  # A keyframe costs several times the usual.
    started = time.thread_time()
    count = len(list(itertools.islice(frames, _FRAMES_TIMED)))
    return (time.thread_time() - started) / max(1, count)


@torch.inference_mode()
def _input_cost(network: Network, recipe: FeatureRecipe) -> tuple[float, int]:
    """The seconds of one core, or of the GPU, and the bytes of a row."""
    frames = 1 if recipe.spec.focuses else len(recipe.spec.picks(recipe.snippets.snippet_frames))
    one = network.prepare(torch.zeros((1, frames, 240, 320, 3), dtype=torch.uint8))[:1]
    batch, threads = one.repeat_interleave(network.batch_size() if one.is_cuda else 2, dim=0), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for _ in range(2):  # The first turn warms up.
            started = time.perf_counter()
            size = sum(values.cpu().nbytes for values in network.encode(batch).values())
    finally:
        torch.set_num_threads(threads)
    return (time.perf_counter() - started) / len(batch), size // len(batch)

"""What the device and the decoders can do when nothing else runs."""

import math
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from unittest import mock

import torch

from benchmarks.measuring import CORES, SNIPPET_FRAMES, median_seconds, seconds_of
from framesift.encoders.network import Geometry, Network
from framesift.encoders.onednn import has_bfloat16, prefer_onednn
from framesift.encoders.recipe import FeatureRecipe
from framesift.encoders.spec import EncoderSpec, SnippetSpec
from framesift.extraction.cores import Cores
from framesift.extraction.messages import Order
from framesift.extraction.supervisor import Supervisor
from framesift.extraction.tasks import Task
from framesift.extraction.threads import Budget, Crew
from framesift.extraction.worker import Extractor
from framesift.files import locate
from framesift.runtime.resources import Slot
from framesift.sources.discovery import Discovery
from framesift.store import Store
from framesift.video.sampling import Sampling
from framesift.video.spans import Span

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
GFLOP = {"clip": 35, "i3d": 56, "timesformer": 390}  # of the stock model, for one input


def calls_per_second(work):
    """Timed a second at a time, after a call to warm up."""

    def repeat(count):
        for _ in range(count):
            work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()

    repeat(1)
    count = math.ceil(1 / seconds_of(lambda: repeat(1)))
    return count / median_seconds(lambda: repeat(count))


@torch.inference_mode()
def matrix_gflops():
    size, dtype = (8192, torch.float16) if DEVICE.type == "cuda" else (2048, torch.float32)
    dtype = torch.bfloat16 if has_bfloat16(DEVICE) else dtype
    matrix = torch.randn(size, size, device=DEVICE, dtype=dtype)
    with prefer_onednn(DEVICE):
        return 2e-9 * size**3 * calls_per_second(lambda: torch.nn.functional.linear(matrix, matrix))


class BareEncoder:
    """A network on a full batch that is already on the device."""

    def __init__(self, job, encoder):
        self._recipe = FeatureRecipe.settle(encoder, job.spec(encoder), job.snippets(), {})
        self._network = self._recipe.network(DEVICE)
        frames = len(job.spec(encoder).picks(SNIPPET_FRAMES))
        coarse = torch.randint(256, (2, frames, 15, 20, 3), dtype=torch.uint8)
        self._clips = coarse.repeat_interleave(16, dim=2).repeat_interleave(16, dim=3)
        self._batch = self._network.prepare(self._clips)[torch.arange(self._network.batch_size()) % 2]

    def inputs_per_second(self):
        encode = partial(self._network.encode, self._batch)
        if DEVICE.type == "cuda":
            return len(self._batch) * calls_per_second(encode)
        torch.set_num_threads(1)  # a batch for each core, which is faster than sharing one
        cores = Cores(CORES)
        rates = [cores.submit(partial(calls_per_second, encode)) for _ in range(CORES)]
        return len(self._batch) * sum(rate.result() for rate in rates)

    @torch.inference_mode()
    def cosine_to_float32(self):
        """The fast path against plain float32 on the CPU."""
        plain = self._recipe.network(torch.device("cpu"), full_precision=True)
        fast = self._network.encode(self._network.prepare(self._clips))["embedding"].cpu()
        return float(torch.cosine_similarity(fast, plain(plain.prepare(self._clips))["embedding"]).min())


def decoded_videos_per_second(job, video, processes):
    """Decoder processes, and their pixels' way to the worker."""
    scratch = locate(video.parent / "scratch")
    (source,) = Discovery(scratch, scratch).footage([str(video)]).videos
    samplings = {name: Sampling(SNIPPET_FRAMES, job.spec(name).picks(SNIPPET_FRAMES)) for name in job.encoders}
    order = Order(source, scratch, samplings, "pyav", Span(), None)
    decoders = [Supervisor(60, DEVICE.type == "cuda", Budget(Crew(), sys.maxsize)) for _ in range(processes)]
    try:
        with ThreadPoolExecutor(processes) as threads:
            return processes * calls_per_second(
                lambda: list(threads.map(lambda each: each.decode(order, lambda *_: None), decoders))
            )
    finally:
        for decoder in decoders:
            decoder.close()


class FreeSpec(EncoderSpec):
    def load(self, weights):
        return FreeNetwork(Geometry(1, None, 1, "nearest"), [0] * 3, [1] * 3)


class FreeNetwork(Network):
    """It costs nothing, and neither does its resizing, which a GPU would do."""

    cpu_batch = 256

    def prepare(self, clips):
        return torch.empty(len(clips), 0)

    def forward(self, batch):
        return {"embedding": torch.ones(len(batch), 512)}


def worker_snippets_per_second(video, replayed):
    """The whole worker, from the file to Parquet, with a network that costs nothing.

    With `replayed`, one decoded message is delivered again and again, which leaves the queues and the writer.
    """

    def replay(self, order, deliver):
        messages = []
        reading = decode(
            self, order, lambda *message: messages.append(message) or self._budget.give_back(message[1].nbytes)
        )
        started.append(time.perf_counter())
        for clips, pixels in messages[:1] * (20_000 // len(messages[0][1])):
            self._budget.take(pixels.nbytes)
            deliver(clips, pixels)
        return reading

    decode, started = Supervisor.decode, []
    recipes = {"free": FeatureRecipe("free", FreeSpec(), SnippetSpec(), None)}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(Supervisor, "decode", replay if replayed else decode),
    ):
        store = Store.open(folder, create=True)
        (source,) = Discovery(store.listings, store.unpacked).footage([str(video)]).videos
        with closing(Extractor(store, recipes, 1e9, 60, Slot(CORES, "cpu"))) as worker:
            worker([Task("warm-up", source, {"free": ""})])
            started.append(time.perf_counter())
            worker([Task("timed", source, {"free": ""})])
            seconds = time.perf_counter() - started[-1]
        with store.features("free").open("timed") as features:
            return features.snippets / seconds

"""One extraction worker: decoder processes feed one device, and the features go straight to storage.

    decoder threads --clips--> the device thread --batches--> the writer thread --> committing threads

Every queue is bounded, so memory does not depend on a video's length.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from framesift.arrays import Floats
from framesift.encoders.network import Network
from framesift.encoders.recipe import FeatureRecipe
from framesift.extraction.batching import Batch, Batcher, FromGpu, Pending
from framesift.extraction.cores import Cores
from framesift.extraction.joining import join
from framesift.extraction.messages import Clips, Ending, Failure, Order, Reading
from framesift.extraction.networks import load_networks
from framesift.extraction.supervisor import Supervisor
from framesift.extraction.tasks import BundleOutcome, Task, decoders_for, sampling_of
from framesift.extraction.threads import Budget, Channel, Crew
from framesift.runtime.resources import Slot
from framesift.store import Store
from framesift.store.features import FeatureWriter, Timeline, feature_rows

_LULL_SECONDS = 0.05
_PIXEL_BYTES = 1 << 30  # This bounds the frames that wait for the device. I3D takes 400 MB for one snippet of 4K.
_COMMITS_AT_ONCE = 8
_CLOSING_SECONDS = 10


@dataclass
class _Running:
    task: Task
    done: Future[Ending] = field(default_factory=Future)
    writers: dict[str, FeatureWriter] = field(default_factory=dict)
    pieces: int = 0  # How many messages have been decoded. It is final once `ending` is set.
    written: int = 0
    ending: Ending | None = None
    finite: bool = True


@dataclass
class _Piece:
    """One message's snippets, waiting for their vectors."""

    running: _Running
    clips: Clips
    vectors: list[dict[str, Floats]] = field(default_factory=list)


class Extractor:
    def __init__(
        self, store: Store, recipes: dict[str, FeatureRecipe], span_seconds: float, timeout_seconds: float, slot: Slot
    ) -> None:
        self._store, self._recipes, self._span_seconds = store, recipes, span_seconds
        on_gpu, self._crew = slot.device == "cuda", Crew()
        decoders = decoders_for(slot, recipes.values())
        self._to_decode = Channel[_Running](self._crew)
        self._to_device = Channel[tuple[_Piece, torch.Tensor]](self._crew, decoders + 1)
        # Every busy core has a batch waiting here, among the endings of short videos.
        self._to_write = Channel[Callable[[], None]](self._crew, 8 if on_gpu else 8 * slot.cpus)
        self._committers, self._commits = ThreadPoolExecutor(_COMMITS_AT_ONCE), deque[Future[None]]()
        self._awaited: Pending | None = None  # The batch that the writer last waited for.
        self._seconds, self._lock = defaultdict[str, float](float), threading.Lock()
        self._pixel_budget = Budget(self._crew, _PIXEL_BYTES)
        self._cores = None if on_gpu else Cores(slot.cpus)
        self._torch_threads = torch.get_num_threads()
        self._supervisors = [Supervisor(timeout_seconds, on_gpu, self._pixel_budget) for _ in range(decoders)]
        try:
            networks = load_networks(recipes, torch.device(slot.device))
        except BaseException:
            self.close()
            raise
        torch.set_num_threads(1)
        self._devices = {name: network.describe() for name, network in networks.items()}
        self._batchers = {
            name: Batcher[_Piece](network, recipes[name].spec.batch_size, partial(self._start, name))
            for name, network in networks.items()
        }
        for supervisor in self._supervisors:
            self._crew.start(partial(self._decode, supervisor))
        self._crew.start(self._infer)
        self._crew.start(self._write)

    def __call__(self, tasks: list[Task]) -> BundleOutcome:
        bundle = [_Running(task) for task in tasks]
        for running in (each for each in bundle if not each.task.joins):
            self._to_decode.put(running)
        for running in (each for each in bundle if each.task.joins):
            crops: dict[str, int] = {name: recipe.spec.crops for name, recipe in self._recipes.items()}
            running.done.set_result(join(self._store, running.task, crops))
        for running in bundle:
            for first in wait([running.done, self._crew.ended], return_when=FIRST_COMPLETED).done:
                first.result()
        with self._lock:
            seconds, self._seconds = self._seconds, defaultdict(float)
        return BundleOutcome([(each.task, each.done.result()) for each in bundle], self._devices, dict(seconds))

    def close(self) -> None:
        """Leave no thread or process behind, also in the middle of a bundle."""
        self._crew.stop()
        for supervisor in self._supervisors:
            supervisor.interrupt()
        self._crew.join(_CLOSING_SECONDS)
        self._committers.shutdown(cancel_futures=True)
        for part in filter(None, [self._cores, *self._supervisors]):
            part.close()
        torch.set_num_threads(self._torch_threads)

    def _decode(self, supervisor: Supervisor) -> None:
        while True:
            task = (running := self._to_decode.get()).task
            ending = task.saved_reading(self._store) or supervisor.decode(
                self._order(task), partial(self._deliver, running)
            )
            self._to_write.put(partial(self._end, running, ending))
            self._to_decode.finish_one()

    def _order(self, task: Task) -> Order:
        samplings = {name: sampling_of(self._recipes[name], task.areas) for name in task.recipes}
        decoder = self._recipes[next(iter(task.recipes))].snippets.decoder
        span_seconds = None if task.spans else self._span_seconds
        unpacked = self._store.unpacked.guarded_by(None)  # A decoder only reads, and need not import the store.
        how = decoder, task.span, span_seconds, task.picture_fps, task.drops_unused
        return Order(task.source, unpacked, samplings, *how)

    def _deliver(self, running: _Running, clips: Clips, pixels: torch.Tensor) -> None:
        running.pieces += 1
        self._to_device.put((_Piece(running, clips), pixels))

    @torch.inference_mode()
    def _infer(self) -> None:
        while True:
            with self._timed("waiting for frames" if self._to_decode.busy else "idle"):
                delivery = self._to_device.poll(_LULL_SECONDS)
            if delivery:
                piece, pixels = delivery
                self._pass_on(piece.clips.name, self._batchers[piece.clips.name].add(piece, pixels))
                self._pixel_budget.give_back(pixels.nbytes)
            elif not self._to_decode.busy:  # Nothing more is coming to fill the batches.
                for name, batcher in self._batchers.items():
                    self._pass_on(name, batcher.drain())

    def _start(self, name: str, network: Network, inputs: torch.Tensor) -> Pending:
        if not (cores := self._cores):
            return FromGpu(network.encode(inputs))

        def encode() -> dict[str, torch.Tensor]:
            with self._timed(name, share=1 / cores.count):
                return network.encode(inputs)

        return cores.submit(encode)

    def _pass_on(self, name: str, batches: Iterator[Batch[_Piece]]) -> None:
        device_stage = "idle" if self._cores else name  # The cores keep their own time.
        while True:
            with self._timed(device_stage):
                batch = next(batches, None)
            if batch is None:
                return
            with self._timed("waiting for storage" if self._awaited is None or self._awaited.done() else device_stage):
                self._to_write.put(partial(self._collect, batch))

    def _write(self) -> None:
        while True:
            self._to_write.get()()

    def _collect(self, batch: Batch[_Piece]) -> None:
        self._awaited = batch.outputs
        for piece, vectors in batch.split():
            piece.vectors.append(vectors)
            running, clips = piece.running, piece.clips
            crops = self._recipes[clips.name].spec.crops
            if sum(len(part["embedding"]) for part in piece.vectors) < crops * len(clips.repeats):
                continue
            columns = {name: np.concatenate([part[name] for part in piece.vectors]) for name in vectors}
            running.finite &= all(np.isfinite(values).all() for values in columns.values())
            columns |= {name: np.array(values) for name, values in clips.columns.items()}
            if max(clips.repeats) > 1:
                columns = {name: np.repeat(values, clips.repeats, axis=0) for name, values in columns.items()}
            if clips.name not in running.writers:
                running.writers[clips.name] = running.task.writer(self._store, clips.name, crops)
            timeline = Timeline(np.array(clips.edges), np.array(clips.seconds))
            running.writers[clips.name].add(feature_rows(running.task.video, timeline, crops, columns))
            running.written += 1
            self._end(running, running.ending)

    def _end(self, running: _Running, ending: Ending | None) -> None:
        """Commit once decoding has ended and every piece is written, whichever comes last."""
        running.ending = ending
        if ending and running.written == running.pieces:
            if len(self._commits) >= 2 * _COMMITS_AT_ONCE:
                self._commits.popleft().result()
            self._commits.append(self._committers.submit(self._crew.watch, partial(self._commit, running, ending)))

    def _commit(self, running: _Running, ending: Ending) -> None:
        if not running.finite:
            ending = Failure("the encoder gave values that are not finite; check its weights")
        for writer in running.writers.values():
            writer.commit() if isinstance(ending, Reading) else writer.abandon()
        running.writers.clear()
        running.done.set_result(running.task.commit(self._store, ending) if isinstance(ending, Reading) else ending)

    @contextmanager
    def _timed(self, stage: str, share: float = 1) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self._seconds[stage] += share * (time.perf_counter() - started)

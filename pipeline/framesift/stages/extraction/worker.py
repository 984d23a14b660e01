"""One extraction worker: decoder processes feed one device, and the features go straight to storage.

    decoder threads --clips--> the device thread --batches--> the writer thread --> committing threads

Every queue is bounded, so memory does not depend on a video's length.
"""

import queue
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
from framesift.encoders.network import Network, describe
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import FramesiftError
from framesift.job import Job
from framesift.stages.cluster import Shape
from framesift.stages.extraction.batching import Batch, Batcher, FromGpu, Pending
from framesift.stages.extraction.cores import Cores
from framesift.stages.extraction.decoder import Decoder
from framesift.stages.extraction.messages import Clips, Ending, Failure, Order, Reading
from framesift.stages.extraction.tasks import BundleOutcome, Task
from framesift.store import Store
from framesift.store.features import FeatureWriter, Timeline, feature_rows
from framesift.video.sampling import Sampling

_LULL_SECONDS = 0.05
_COMMITS_AT_ONCE = 8


@dataclass
class _Running:
    task: Task
    done: Future[Ending] = field(default_factory=Future)
    writers: dict[str, FeatureWriter] = field(default_factory=dict)
    pieces: int = 0  # clips that were decoded; final once `ending` is set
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
    def __init__(self, store: Store, recipes: dict[str, FeatureRecipe], job: Job, shape: Shape) -> None:
        self._store, self._recipes, self._job = store, recipes, job
        self._device = torch.device("cuda" if shape.gpus else "cpu")
        if shape.gpus and not torch.cuda.is_available():
            raise FramesiftError("torch cannot use this node's GPU; check its driver, or pass --set resources.gpus=0")
        torch.set_num_threads(1)
        self._cores = None if shape.gpus else Cores(shape.cpus)
        self._decoders = [Decoder(job.decode_timeout_seconds, bool(shape.gpus)) for _ in range(shape.decoders)]
        self._batchers = {
            name: Batcher[_Piece](recipe.network(self._device), recipe.spec.batch_size, partial(self._start, name))
            for name, recipe in recipes.items()
        }
        self._to_decode: queue.Queue[_Running] = queue.Queue()
        self._to_device: queue.Queue[tuple[_Piece, torch.Tensor]] = queue.Queue(shape.decoders + 1)
        # Every busy core has a batch waiting here, among the endings of short videos.
        self._to_write: queue.Queue[Callable[[], None]] = queue.Queue(8 if shape.gpus else 8 * shape.cpus)
        self._committers, self._commits = ThreadPoolExecutor(_COMMITS_AT_ONCE), deque[Future[None]]()
        self._awaited: Pending | None = None  # what the writer last waited for
        self._fatal: Future[Ending] = Future()
        self._seconds, self._lock = defaultdict[str, float](float), threading.Lock()
        for loop in [*(partial(self._decode, decoder) for decoder in self._decoders), self._infer, self._write]:
            threading.Thread(target=self._guarded, args=(loop,), daemon=True).start()

    def __call__(self, tasks: list[Task]) -> BundleOutcome:
        bundle = [_Running(task) for task in tasks]
        for running in bundle:
            self._to_decode.put(running)
        for running in bundle:
            for first in wait([running.done, self._fatal], return_when=FIRST_COMPLETED).done:
                first.result()
        with self._lock:
            seconds, self._seconds = self._seconds, defaultdict(float)
        endings = [(running.task, running.done.result()) for running in bundle]
        return BundleOutcome(endings, describe(self._device), dict(seconds))

    def _decode(self, decoder: Decoder) -> None:
        while True:
            task = (running := self._to_decode.get()).task
            ending = task.saved_reading(self._store) or decoder.decode(
                self._order(task), partial(self._deliver, running)
            )
            self._to_write.put(partial(self._end, running, ending))
            self._to_decode.task_done()

    def _order(self, task: Task) -> Order:
        samplings = {}
        for name in task.recipes:
            spec, snippets = self._recipes[name].spec, self._recipes[name].snippets
            samplings[name] = Sampling(snippets.snippet_frames, spec.picks(snippets.snippet_frames), snippets.fps)
        span_seconds = None if task.spans else self._job.span_seconds
        return Order(task.source, self._store.unpacked, samplings, snippets.decoder, task.span, span_seconds)

    def _deliver(self, running: _Running, clips: Clips, pixels: torch.Tensor) -> None:
        running.pieces += 1
        self._to_device.put((_Piece(running, clips), pixels))

    @torch.inference_mode()
    def _infer(self) -> None:
        while True:
            try:
                with self._timed("waiting for frames" if self._to_decode.unfinished_tasks else "idle"):
                    piece, pixels = self._to_device.get(timeout=_LULL_SECONDS)
            except queue.Empty:
                if not self._to_decode.unfinished_tasks:  # nothing more is coming to fill the batches
                    for name, batcher in self._batchers.items():
                        self._pass_on(name, batcher.drain())
            else:
                self._pass_on(piece.clips.name, self._batchers[piece.clips.name].add(piece, pixels))

    def _start(self, name: str, network: Network, inputs: torch.Tensor) -> Pending:
        if not (cores := self._cores):
            return FromGpu(network.encode(inputs))

        def encode() -> dict[str, torch.Tensor]:
            with self._timed(name, share=1 / cores.count):
                return network.encode(inputs)

        return cores.submit(encode)

    def _pass_on(self, name: str, batches: Iterator[Batch[_Piece]]) -> None:
        device_stage = "idle" if self._cores else name  # cores keep their own time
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
            if sum(len(part["embedding"]) for part in piece.vectors) < crops * (len(clips.edges) - 1):
                continue
            columns = {name: np.concatenate([part[name] for part in piece.vectors]) for name in vectors}
            running.finite &= all(np.isfinite(values).all() for values in columns.values())
            if clips.name not in running.writers:
                file = running.task.features_file(self._store, clips.name)
                running.writers[clips.name] = FeatureWriter(file, self._store.scratch, crops)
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
            self._commits.append(self._committers.submit(self._guarded, partial(self._commit, running, ending)))

    def _commit(self, running: _Running, ending: Ending) -> None:
        if not running.finite:
            ending = Failure("the encoder gave values that are not finite; check its weights")
        for writer in running.writers.values():
            writer.commit() if isinstance(ending, Reading) else writer.abandon()
        running.writers.clear()
        if isinstance(ending, Reading):
            running.task.commit(self._store, ending)
        running.done.set_result(ending)

    def _guarded(self, work: Callable[[], None]) -> None:
        """What goes wrong in a thread is raised in every call."""
        try:
            work()
        except BaseException as error:
            with self._lock:
                if not self._fatal.done():
                    self._fatal.set_exception(error)

    @contextmanager
    def _timed(self, stage: str, share: float = 1) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            with self._lock:
                self._seconds[stage] += share * (time.perf_counter() - started)

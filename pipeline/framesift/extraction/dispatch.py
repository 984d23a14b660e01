"""Handing tasks to the workers, and then what follows from each: spans, their joining, and retries."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from framesift.console import Progress, note
from framesift.encoders.recipe import FeatureRecipe
from framesift.extraction.messages import Again, Ending, Failure, Reading, Split
from framesift.extraction.summary import Extraction
from framesift.extraction.tasks import BundleOutcome, Task, areas_entry, decoders_for
from framesift.runtime.pool import Pool, bundles
from framesift.runtime.resources import Demand, Slot
from framesift.runtime.runner import Runner
from framesift.sources.reading import unpack_containers
from framesift.store import Store
from framesift.video.spans import Span

ATTEMPTS = 3
_BUNDLE_BYTES_PER_DECODER = 2 << 20
_CORE_SECONDS_PER_BYTE = 2e-6  # This lies between the rates of small and of high-definition footage.
_INDEX_EVERY_SECONDS = 600

Worker = Callable[[list[Task]], BundleOutcome]


@dataclass
class Dispatch:
    store: Store
    recipes: dict[str, FeatureRecipe]
    span_seconds: float
    timeout_seconds: float
    summary: Extraction
    _spans_read: Counter[str] = field(default_factory=Counter)
    _given_up: set[str] = field(default_factory=set)  # The spans of these videos no longer count.
    _finished: set[str] = field(default_factory=set)

    def finish(self, tasks: list[Task], runner: Runner) -> None:
        recipes = {name: self.recipes[name] for name in sorted({name for task in tasks for name in task.recipes})}
        for recipe in recipes.values():
            recipe.weights()
        # The footage is not among the needed files, since it may expire while the job runs.
        needed = [self.store.marker.uri, *(path for recipe in recipes.values() for path in recipe.paths().values())]
        cost = sum(task.cost for task in tasks)
        demand = Demand(cost * _CORE_SECONDS_PER_BYTE, heavy=True, needed_files=needed, overlap=2, grows=True)
        with runner.pool(demand) as pool:
            one_file_per_source = {task.source.name.partition("/")[0]: task.source.file for task in tasks}
            pool.require_visible(list(one_file_per_source.values())[:100])
            for task in tasks:
                if not task.source.problem:
                    unpack_containers(task.source, self.store.unpacked)
            for name, recipe in recipes.items():
                self.store.features(name).begin(recipe.values(), recipe.paths())
            extractor = partial(_extractor, self.store, recipes, self.span_seconds, self.timeout_seconds)
            with self._noting_areas(tasks), Progress("Extracting", len(tasks), total_work=cost) as self._progress:
                self._run(tasks, pool, extractor)

    @contextmanager
    def _noting_areas(self, tasks: list[Task]) -> Iterator[None]:
        with ExitStack() as stack:
            for name in (name for name, recipe in self.recipes.items() if recipe.spec.focuses):
                wanted = {task.video: areas_entry(task.areas) for task in tasks if name in task.recipes}
                contents = self.store.features(name).contents()
                held = {video for video in wanted if video in contents}
                stack.enter_context(self.store.features(name).ledger.remaking(wanted, held, self._finished))
            yield

    def _run(self, tasks: list[Task], pool: Pool, extractor: Callable[[Slot], Worker]) -> None:
        decoders, indexed = decoders_for(pool.slot, self.recipes.values()), time.monotonic()

        def bundled(tasks: list[Task]) -> list[list[Task]]:
            return bundles(tasks, lambda task: task.cost, pool.workers, decoders, decoders * _BUNDLE_BYTES_PER_DECODER)

        work, devices = bundled(tasks), defaultdict(set)
        for node, outcome in pool.map(extractor, work):
            self._account(node, outcome)
            work += bundled([after for task, ending in outcome.endings for after in self._settle(task, ending)])
            for name, device in outcome.devices.items():
                devices[name].add(device)
            if time.monotonic() - indexed > _INDEX_EVERY_SECONDS:  # Then a resume need not read every row.
                self.store.videos.all(update_index=True)
                indexed = time.monotonic()
        for name, used in devices.items():
            self.store.features(name).note_devices(used)

    def _settle(self, task: Task, ending: Ending) -> list[Task]:
        """Record how a task ended, and return what has to follow."""
        if not task.span.whole and task.video in self._given_up:
            return []
        if task.joins:
            task.spans_folder(self.store).remove_tree()
        match ending:
            case Split(spans):
                return [replace(task, span=span, spans=tuple(spans)) for span in spans]
            case Failure(temporary=True) if task.attempt < ATTEMPTS:
                return [replace(task, attempt=task.attempt + 1)]
            case Again():
                return self._in_order(task)
            case Failure(temporary=False) if not task.span.whole:
                return self._in_order(task)
            case Failure():
                self._given_up.add(task.video)
                task.record_failure(self.store, ending)
                self._progress.advance(work=task.cost)
            case Reading() if task.span.whole:
                self._finished.add(task.video)
                self.summary.extracted += 1
                self.summary.footage_seconds += ending.seconds
                self._progress.advance(1, *((0, 0) if task.joins else (task.cost, ending.seconds)))
            case Reading():
                self._spans_read[task.video] += 1
                self._progress.advance(0, task.cost, ending.seconds * (1 - task.span.start / ending.frames))
                return [replace(task, span=Span(), joins=True)] * (self._spans_read[task.video] == len(task.spans))
        return []

    def _in_order(self, task: Task) -> list[Task]:
        if len(task.spans) > 1:
            note(f"{task.video}: its spans cannot be proven exact, so it is read in order")
            task.spans_folder(self.store).remove_tree()
        self._given_up.add(task.video)
        return [replace(task, span=Span(), spans=(Span(),), joins=False, drops_unused=False)]

    def _account(self, node: str, outcome: BundleOutcome) -> None:
        summary = self.summary
        readings = [ending for task, ending in outcome.endings if isinstance(ending, Reading) and not task.joins]
        summary.decode_cpu_seconds += sum(reading.decode_seconds for reading in readings)
        summary.tasks_by_node[node] = summary.tasks_by_node.get(node, 0) + len(readings)
        for stage, seconds in outcome.seconds.items():
            if stage != "idle":
                summary.stage_seconds[stage] = summary.stage_seconds.get(stage, 0) + seconds


def _extractor(
    store: Store, recipes: dict[str, FeatureRecipe], span_seconds: float, timeout_seconds: float, slot: Slot
) -> Worker:
    from framesift.extraction.worker import Extractor  # Only workers need torch.

    return Extractor(store, recipes, span_seconds, timeout_seconds, slot)

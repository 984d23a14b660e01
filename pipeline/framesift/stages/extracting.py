"""Extract the features that the store lacks."""

import importlib.util
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from framesift.console import Progress, note
from framesift.encoders.recipe import FeatureRecipe
from framesift.encoders.spec import SnippetSpec
from framesift.errors import UsageError
from framesift.job import Job
from framesift.sources.discovery import Discovery
from framesift.sources.reading import unpack_containers
from framesift.sources.source import VIDEO_SUFFIXES, Source
from framesift.stages.cluster import Cluster, Shape
from framesift.stages.extraction import plan
from framesift.stages.extraction.joining import join
from framesift.stages.extraction.messages import Ending, Failure, Reading, Split
from framesift.stages.extraction.tasks import BundleOutcome, Task
from framesift.stages.pool import bundles, run_on_pool
from framesift.stages.troubles import Trouble, troubles_of
from framesift.store import Store
from framesift.video.spans import Span

ATTEMPTS = 3
_BUNDLE_BYTES_PER_DECODER = 2 << 20
_INDEX_EVERY_SECONDS = 600


@dataclass
class Extraction:
    """What `extract` did."""

    videos: int = 0  # in the sources
    extracted: int = 0  # of those, by this run
    footage_seconds: float = 0.0  # extracted by this run
    troubles: list[Trouble] = field(default_factory=list)  # failed and partial videos, old ones too
    stage_seconds: dict[str, float] = field(default_factory=dict)  # how the workers' devices spent their time
    decode_cpu_seconds: float = 0.0
    tasks_by_node: dict[str, int] = field(default_factory=dict)

    @property
    def bottleneck(self) -> str | None:
        """The stage that limited the rate."""
        waits = {"waiting for frames": "decoding", "waiting for storage": "storage"}
        longest = max(self.stage_seconds, key=self.stage_seconds.__getitem__, default=None)
        return longest and waits.get(longest, longest)


def recipes_of(store: Store, job: Job) -> dict[str, FeatureRecipe]:
    """The feature sets that a job asks for, by name."""
    recipes = {}
    for encoder in job.encoders:
        spec = job.spec(encoder)
        record = store.features(spec.name or encoder).record()
        stored = record.recipe | record.paths if record and not job.replace else {}
        snippets = SnippetSpec.parse(
            {key: value for key, value in job.explicit().items() if key in SnippetSpec.model_fields}
        )
        if spec.notice:
            note(spec.notice)
        if (spec.name or encoder) in recipes:
            raise UsageError(f"two encoders would write the features '{spec.name or encoder}'")
        recipes[spec.name or encoder] = FeatureRecipe.settle(encoder, spec, snippets, stored)
    return recipes


def find_videos(store: Store, job: Job) -> list[Source]:
    own = (f"{store.work}/", f"{store.root}/report/")
    sources = Discovery(store.work / "listings", store.unpacked, ignored=own).find(job.sources)
    if not sources:
        raise UsageError(f"no videos in {', '.join(job.sources)}; these suffixes count: {' '.join(VIDEO_SUFFIXES)}")
    return sources


def extract(
    store: Store, job: Job, cluster: Cluster, sources: list[Source], recipes: dict[str, FeatureRecipe]
) -> Extraction:
    """Extract every video that has no features under these recipes yet."""
    for name, recipe in recipes.items():
        if not store.features(name).check(recipe.values(), job.replace) and store.features(name).file_names():
            import torch

            recipe.network(torch.device("cpu"))  # nothing is discarded for weights that do not load
        if recipe.snippets.decoder == "decord" and not importlib.util.find_spec("decord"):
            raise UsageError("decoder=decord needs the extra: pip install '.[decord]'")
    rows = store.videos.all(update_index=True)
    videos = plan.identify(sources, rows)
    rows = plan.refresh(store, videos, rows)
    summary = Extraction(len(videos))
    for decoder in sorted({recipe.snippets.decoder for recipe in recipes.values()}, reverse=True):
        group = {name: recipe for name, recipe in recipes.items() if recipe.snippets.decoder == decoder}
        values = {name: recipe.values() for name, recipe in group.items()}
        if tasks := plan.pending(store, videos, rows, values, job.retry_failed):
            (store.work / "planned.json").write_json(list(videos))
            _Run(store, job, cluster, group, summary).finish(tasks)
            rows = store.videos.all(update_index=True)
    summary.troubles = troubles_of(store, [rows[video] for video in videos if video in rows])
    return summary


class _Run:
    """Rounds of Ray Data jobs. The first finds the long videos; later ones take their spans, and the retries."""

    def __init__(
        self, store: Store, job: Job, cluster: Cluster, recipes: dict[str, FeatureRecipe], summary: Extraction
    ) -> None:
        self._store, self._job, self._cluster, self._recipes, self._summary = store, job, cluster, recipes, summary
        weights = [path for recipe in recipes.values() for path in recipe.paths().values()]
        self._needed_files = [store.marker.uri, *weights]  # not the footage, which may expire while the job runs
        self._spans: dict[str, dict[int, Reading]] = defaultdict(dict)
        self._given_up: set[str] = set()  # videos whose spans no longer count

    def finish(self, tasks: list[Task]) -> None:
        for name in {name for task in tasks for name in task.recipes}:
            self._recipes[name].weights()
        shape, indexed = self._cluster.shape(), time.monotonic()
        one_file_per_source = {task.source.name.partition("/")[0]: task.source.file for task in tasks}
        self._cluster.check_visible([*self._needed_files, *list(one_file_per_source.values())[:100]])
        for task in tasks:
            if not task.source.problem:
                unpack_containers(task.source, self._store.unpacked)
        devices = set()
        with Progress("Extracting", len(tasks), total_work=sum(task.cost for task in tasks)) as self._progress:
            while tasks:
                outcomes, tasks = self._round(tasks, shape), []
                for node, outcome in outcomes:
                    self._account(node, outcome)
                    devices.add(outcome.device)
                    tasks += [after for task, ending in outcome.endings for after in self._settle(task, ending)]
                    if time.monotonic() - indexed > _INDEX_EVERY_SECONDS:  # so that a resume need not read every row
                        self._store.videos.all(update_index=True)
                        indexed = time.monotonic()
        for name in self._recipes:
            self._store.features(name).note_devices(devices)

    def _round(self, tasks: list[Task], shape: Shape) -> Iterator[tuple[str, BundleOutcome]]:
        recipes = {name: self._recipes[name] for name in sorted({name for task in tasks for name in task.recipes})}
        for name, recipe in recipes.items():
            self._store.features(name).begin(recipe.values(), recipe.paths())
        work = bundles(
            tasks, lambda task: task.cost, shape.now, shape.decoders, shape.decoders * _BUNDLE_BYTES_PER_DECODER
        )
        make_worker = partial(_extractor, self._store, recipes, self._job, shape)
        return run_on_pool(self._cluster, shape, make_worker, work, self._needed_files, overlap=2)

    def _settle(self, task: Task, ending: Ending) -> list[Task]:
        """Record how a task ended, and return what has to follow."""
        if not task.span.whole and task.video in self._given_up:
            return []
        match ending:
            case Split(spans):
                return [replace(task, span=span, spans=tuple(spans)) for span in spans]
            case Failure(passing=True) if task.attempt < ATTEMPTS:
                return [replace(task, attempt=task.attempt + 1)]
            case Failure(passing=False) if not task.span.whole:
                return self._in_order(task)
            case Failure():
                self._given_up.add(task.video)
                task.record_failure(self._store, ending)
                self._progress.advance(work=task.cost)
            case Reading() if task.span.whole:
                self._count(task, ending, ending.seconds)
            case Reading():
                return self._add_span(task, ending)
        return []

    def _add_span(self, task: Task, reading: Reading) -> list[Task]:
        readings = self._spans[task.video]
        readings[task.span.start] = reading
        seconds = reading.seconds * (1 - task.span.start / reading.frames)
        if len(readings) < len(task.spans):
            self._progress.advance(0, task.cost, seconds)
            return []
        whole = join(self._store, task, readings, {name: recipe.spec.crops for name, recipe in self._recipes.items()})
        if whole is None:
            return self._in_order(task)
        task.spans_folder(self._store).remove_tree()
        self._count(task, whole, seconds)
        return []

    def _in_order(self, task: Task) -> list[Task]:
        note(f"{task.video}: its spans cannot be proven exact, so it is read in order")
        self._given_up.add(task.video)
        task.spans_folder(self._store).remove_tree()
        return [replace(task, span=Span(), spans=(Span(),))]

    def _count(self, task: Task, reading: Reading, new_seconds: float) -> None:
        self._summary.extracted += 1
        self._summary.footage_seconds += reading.seconds
        self._progress.advance(1, task.cost, new_seconds)

    def _account(self, node: str, outcome: BundleOutcome) -> None:
        summary = self._summary
        readings = [ending for _, ending in outcome.endings if isinstance(ending, Reading)]
        summary.decode_cpu_seconds += sum(reading.decode_seconds for reading in readings)
        summary.tasks_by_node[node] = summary.tasks_by_node.get(node, 0) + len(readings)
        for stage, seconds in outcome.seconds.items():
            if stage != "idle":
                summary.stage_seconds[stage] = summary.stage_seconds.get(stage, 0) + seconds


def _extractor(
    store: Store, recipes: dict[str, FeatureRecipe], job: Job, shape: Shape
) -> Callable[[list[Task]], BundleOutcome]:
    from framesift.stages.extraction.worker import Extractor  # only workers need torch

    return Extractor(store, recipes, job, shape)

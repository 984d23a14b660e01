"""Every setting of a job, from a file, flags or Python."""

import io
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PositiveFloat, model_validator

from framesift.cameras.settings import CameraSettings, Sentences, ZoneName
from framesift.encoders.clip import ClipSpec
from framesift.encoders.clip.motion import MotionSpec
from framesift.encoders.i3d import I3DSpec
from framesift.encoders.spec import EncoderSpec, SnippetSpec
from framesift.encoders.timesformer import TimesformerSpec
from framesift.errors import UsageError
from framesift.exchange.settings import Arrays
from framesift.extraction.choosing import Choice
from framesift.files import locate
from framesift.labels.settings import EvaluationSettings
from framesift.plugins import ENCODERS, SCORERS, Plugin, Registry
from framesift.reporting.settings import ReportSettings
from framesift.runtime.resources import Resources, RunnerName
from framesift.scorers import Scorer
from framesift.scorers.linear import LinearScorer
from framesift.scorers.trace.scorer import TraceScorer
from framesift.scorers.trace.settings import FusionSettings
from framesift.scorers.trm.scorer import TrmScorer
from framesift.settings import AnyPath, SetName, listed, unknown_setting
from framesift.user_files import read_text
from framesift.watching.settings import WatchSettings

MAX_VARIANTS = 1000


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


class Job(Choice, SnippetSpec):
    model_config = ConfigDict(extra="allow")  # A plug-in's settings stand under its name.

    sources: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Videos, folders, archives or list files. `NAME=PATH` gives a source a name of its own."""
    imports: dict[SetName, Arrays] = Field(default_factory=dict)
    """Published features or scores, by the set's name. `run` imports them first."""
    out: AnyPath | None = None
    """The folder or s3:// prefix for the results."""
    encoders: Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_distinct), Field(min_length=1)] = (
        "clip",
    )
    """Any of `clip`, `motion`, `i3d`, `timesformer` and plug-ins. Unset, it is `motion` and a thinned `clip`."""
    scorer: str = "trace"
    """`trace`, `trm`, `linear` or an installed plug-in. By default that of the model, or of the stored score set."""
    features: Annotated[tuple[SetName, ...], BeforeValidator(listed)] = ()
    """The feature sets to score, train on, export or search. By default they are found."""
    model: AnyPath | None = None
    """A trained model's folder."""
    name: SetName | None = None
    """The score set's name. By default, the scorer's."""
    replace: bool = False
    """Discard a set or model of the same name that another recipe made, and write into folders that hold files."""
    concerns: Sentences = ()
    """Further things to look for, each a short sentence that says what one picture would show."""
    leave_out: Sentences = ()
    """Kinds of incident that do not matter, such as `fall`, or a group of them, such as `violence`."""
    cameras: dict[str, CameraSettings] = Field(default_factory=dict)
    """By camera: its paths, areas to ignore or watch, concerns, and kinds to leave out. OUT remembers them."""
    timezone: ZoneName | None = None
    """The zone of times in paths, and of --since and --until. OUT remembers it; at first it is this machine's."""
    annotations: AnyPath | None = None
    """Where the anomalies are: a text file, a CSV, a .m file, or .mat files or .npy masks in a folder or zip."""
    split: AnyPath | None = None
    """The test videos: a list, or a folder or archive that holds them."""
    train_split: AnyPath | None = None
    """The training videos, likewise, or a CSV of video and label."""
    train: bool = False
    """Have `run` train the scorer's model first, into `model` or else OUT/models/NAME."""
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Values for settings, such as `trace.k: [1, 5]`. Every combination becomes a score set."""
    variants: dict[SetName, dict[str, Any]] = Field(default_factory=dict)
    """Score sets by name, each with the settings in which it differs."""
    runner: RunnerName = "auto"
    """Where workers run. `auto` takes Ray for a cluster, several GPUs, or where it ends sooner."""
    address: str | None = None
    """A Ray cluster to join, as HOST:PORT or `auto`. By default RAY_ADDRESS, or else an embedded Ray."""
    frames_fps: Annotated[float, Field(ge=1e-4, le=1000)] | None = None
    """The frame rate of folders of numbered frames. By default the one that each was read at, or else 25."""
    span_seconds: PositiveFloat = 600
    """Longer MP4, MOV, MKV, TS, FLV and DAV videos are split into spans of about this length."""
    decode_timeout_seconds: Annotated[float, Field(ge=1, le=86_400)] = 60
    """A decoder that reads nothing for this long is ended."""
    retry_failed: bool = False
    """Try failed videos again, though neither they nor the recipe changed."""
    count_old_failures: bool = False
    """Exit with 3 also for failures that an earlier run has reported."""
    resources: Resources = Resources()
    clip: ClipSpec = ClipSpec()
    motion: MotionSpec = MotionSpec()
    i3d: I3DSpec = I3DSpec()
    timesformer: TimesformerSpec = TimesformerSpec()
    trace: TraceScorer = TraceScorer()
    fusion: FusionSettings = FusionSettings()
    trm: TrmScorer = TrmScorer()
    linear: LinearScorer = LinearScorer()
    evaluation: EvaluationSettings = EvaluationSettings()
    report: ReportSettings = ReportSettings()
    watch: WatchSettings = WatchSettings()

    @model_validator(mode="after")
    def _plugins_accept_their_settings(self) -> Self:
        for name in self.encoders:
            self.spec(name)
        self.scorer_settings()
        for name in self.model_extra or {}:
            if name not in ENCODERS.names() + SCORERS.names():
                raise unknown_setting(name)
            self.spec(name) if name in ENCODERS.names() else self._settings_of(SCORERS, name)
        return self

    @property
    def asked_encoders(self) -> tuple[str, ...]:
        return self.encoders if "encoders" in self.model_fields_set else ()

    def spec(self, encoder: str) -> EncoderSpec:
        return self._settings_of(ENCODERS, encoder)

    def scorer_settings(self) -> Scorer:
        return self._settings_of(SCORERS, self.scorer)

    def snippets(self) -> SnippetSpec:
        return SnippetSpec.parse(
            {key: getattr(self, key) for key in self.model_fields_set & {*SnippetSpec.model_fields}}
        )

    def _settings_of(self, registry: Registry[Plugin], name: str) -> Plugin:
        plugin = registry.load(name)
        if name not in type(self).model_fields:
            return plugin.parse((self.model_extra or {}).get(name, {}), group=name)
        if not isinstance(settings := getattr(self, name), plugin):
            raise UsageError(f"the {registry.noun} '{name}' has the name of a setting, so its package must rename it")
        return settings

    @classmethod
    def load(cls, file: str | os.PathLike[str] | None, *overrides: Mapping[str, Any]) -> Self:
        """A job file with settings laid over it. Keys may be dotted."""
        values = {} if file is None else _parse_yaml(read_text(locate(file)), os.fspath(file)) or {}
        if not isinstance(values, dict):
            raise UsageError(f"{file}: a job file holds settings as `key: value` lines")
        job = cls.parse(_merged([values, *overrides]))
        job.expand()  # so that a fault in any variant shows before work starts
        return job

    def changed(self, changes: Mapping[str, Any]) -> Self:
        return self.parse(_merged([self.explicit(), changes]))

    def expand(self) -> list[Self]:
        """One job for each variant and combination of the sweep."""
        count = max(1, len(self.variants))
        for values in self.sweep.values():
            count *= len(values)
        if count > MAX_VARIANTS:
            raise UsageError(f"the sweep has {count:,} combinations; the limit is {MAX_VARIANTS:,}")
        if not (self.sweep or self.variants):
            return [self]
        base = {key: value for key, value in self.explicit().items() if key not in ("sweep", "variants")}
        jobs = {}
        for name, changes in (self.variants or {self.name or self.scorer: {}}).items():
            for combination in itertools.product(*self.sweep.values()):
                chosen = dict(zip(self.sweep, combination, strict=True))
                words = [name, *(f"{key.rpartition('.')[2]}-{value}" for key, value in chosen.items())]
                full_name = re.sub(r"[^\w.+-]+", "-", "_".join(words), flags=re.ASCII)
                jobs[full_name] = self.parse(_merged([base, changes, chosen, {"name": full_name}]))
        if len(jobs) < count:
            raise UsageError("two values in the sweep would give one name; list each once, or use variants")
        return list(jobs.values())


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`--set key=value`. A value is text for pydantic to read, unless it is a YAML list, mapping or null."""
    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set takes key=value, not '{assignment}'")
        is_yaml = re.fullmatch(r"\[.*\]|\{.*\}|null|-?[1-9]\d*|0", value, re.DOTALL)
        values[key.strip()] = _parse_yaml(value, f"--set {key}") if is_yaml else value
    return values


class _Loader(yaml.SafeLoader):
    """YAML's own reading of `off` and `no` as false would break `context: off`. Pydantic knows where they mean that."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if str(key.value) in lines:
                both = f"{lines[str(key.value)]} and {key.start_mark.line + 1}"
                raise yaml.YAMLError(f"'{key.value}' is given twice, on lines {both}; keep one")
            lines[str(key.value)] = key.start_mark.line + 1
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:bool", lambda loader, node: str(node.value).lower())


def _parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.load(io.StringIO(text), _Loader)  # Given a stream, its errors quote no line, and so no password.
    except yaml.YAMLError as error:
        raise UsageError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def _merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            group, dot, inner = str(key).partition(".")
            if group in ("cameras", "imports") and "." in inner:  # As in `--set cameras.gate.ignore=...`.
                inner, _, setting = inner.rpartition(".")
                value = merged.get(group, {}).get(inner, {}) | {setting: value}
            value = {inner: value} if dot else value
            merged[group] = (
                merged[group] | value if isinstance(value, dict) and isinstance(merged.get(group), dict) else value
            )
    return merged

"""Every setting of a job, from a file, flags or Python."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from framesift.encoders import Encoders
from framesift.encoders.spec import SnippetSpec
from framesift.errors import UsageError
from framesift.evaluation.settings import Protocol
from framesift.reporting.settings import ReportSettings
from framesift.settings import AnyPath, SetName, Settings
from framesift.storage import locate
from framesift.trace.settings import FusionSettings, TraceSettings
from framesift.trm.settings import TrmSettings
from framesift.user_files import read_text

MAX_VARIANTS = 1000


def _listed(value: Any) -> Any:
    """One value stands for a list of one, and a path for its text."""
    values = [value] if isinstance(value, str | os.PathLike) else value
    return (
        [os.fspath(each) if isinstance(each, os.PathLike) else each for each in values]
        if isinstance(values, list | tuple)
        else values
    )


class Resources(Settings):
    gpus: NonNegativeInt | None = None
    """Use this many GPUs, and stop if they cannot come. By default, all that there are."""
    wait_seconds: NonNegativeFloat = 300
    """How long a joined cluster has to scale up to them."""
    cpus_per_worker: PositiveInt | None = None
    """By default a GPU worker takes its share of the node's cores, and a CPU worker up to 8."""


class Job(Encoders, SnippetSpec):
    sources: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    """Videos, folders, zips, tars or list files. `NAME=PATH` gives a source a name of its own."""
    out: AnyPath | None = None
    """The folder or s3:// prefix for the results."""
    encoders: Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)] = ("clip",)
    """Any of `clip`, `i3d` and `timesformer`."""
    scorer: Literal["trace", "trm"] = "trace"
    """By default that of the model, or of the stored score set."""
    features: Annotated[tuple[SetName, ...], BeforeValidator(_listed)] = ()
    """The feature sets to score, train on, export or search. By default they are found."""
    model: AnyPath | None = None
    """A trained model's folder."""
    name: SetName | None = None
    """The score set's name. By default, the scorer's."""
    replace: bool = False
    """Discard a set or model of the same name that another recipe made."""
    annotations: AnyPath | None = None
    """Where the anomalies are: a text file, a CSV, or a folder or zip of .npy masks."""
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
    address: str | None = None
    """A Ray cluster to join, as HOST:PORT or `auto`. By default RAY_ADDRESS, or else an embedded Ray."""
    span_seconds: PositiveFloat = 600
    """Longer MP4 and MOV videos are split into spans of about this length."""
    decode_timeout_seconds: Annotated[float, Field(ge=1, le=86_400)] = 60
    """A decoder that reads nothing for this long is ended."""
    retry_failed: bool = False
    """Try failed videos again, though neither they nor the recipe changed."""
    resources: Resources = Resources()
    trace: TraceSettings = TraceSettings()
    fusion: FusionSettings = FusionSettings()
    trm: TrmSettings = TrmSettings()
    evaluation: Protocol = Protocol()
    report: ReportSettings = ReportSettings()

    @field_validator("encoders")
    @classmethod
    def _known_encoders(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not set(names) <= set(Encoders.model_fields):
            raise ValueError(f"the encoders are {', '.join(Encoders.model_fields)}")
        return tuple(dict.fromkeys(names))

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


_Loader.add_constructor("tag:yaml.org,2002:bool", lambda loader, node: str(node.value).lower())


def _parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise UsageError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def _merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            group, dot, inner = str(key).partition(".")
            value = {inner: value} if dot else value
            merged[group] = (
                merged[group] | value if isinstance(value, dict) and isinstance(merged.get(group), dict) else value
            )
    return merged

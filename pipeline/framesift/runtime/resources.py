"""What a job may use, what a step asks for, and what each worker gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from framesift.settings import Settings

RunnerName = Literal["auto", "inline", "ray"]

CPUS_PER_CPU_WORKER = 8  # One model gains little from more threads.


class Resources(Settings):
    gpus: NonNegativeInt | None = None
    """Use this many GPUs, and stop if they cannot come. By default, all that there are."""
    wait_seconds: NonNegativeFloat = 300
    """How long a joined cluster has to scale up to them."""
    cpus_per_worker: PositiveInt | None = None
    """By default a GPU worker takes its share of the node's cores, and a CPU worker up to 8."""


@dataclass(frozen=True)
class Demand:
    """What a step knows of its work."""

    core_seconds: float  # A rough estimate will do. It decides only whether Ray is worth its start.
    heavy: bool  # A worker gains from a GPU, or from several cores.
    needed_files: Sequence[str]  # Every worker must be able to see these.
    overlap: int = 1  # A worker takes this many bundles at once.
    grows: bool = False  # Outcomes may lead to further bundles.


@dataclass(frozen=True)
class Slot:
    """What one worker gets."""

    cpus: int
    device: str

"""What extraction did."""

from dataclasses import dataclass, field

from framesift.console import Brief
from framesift.store.troubles import Trouble


@dataclass(repr=False)
class Extraction(Brief):
    """What `extract` did."""

    videos: int = 0  # in the sources
    extracted: int = 0  # of those, by this run
    footage_seconds: float = 0.0  # extracted by this run
    troubles: list[Trouble] = field(default_factory=list)  # failed and partial videos, old ones too
    passed_over: list[str] = field(default_factory=list)  # the sources' other files
    left_out: dict[str, int] = field(default_factory=dict)  # the videos that were not chosen, by the reason
    stage_seconds: dict[str, float] = field(default_factory=dict)  # how the workers' devices spent their time
    decode_cpu_seconds: float = 0.0
    tasks_by_node: dict[str, int] = field(default_factory=dict)

    @property
    def bottleneck(self) -> str | None:
        """The stage that limited the rate."""
        waits = {"waiting for frames": "decoding", "waiting for storage": "storage"}
        longest = max(self.stage_seconds, key=self.stage_seconds.__getitem__, default=None)
        return longest and waits.get(longest, longest)

"""What a worker and its decoder processes tell each other."""

import pickle
import socket
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from framesift.files import Location
from framesift.sources.source import ASSUMED_FPS, Source
from framesift.video.sampling import Sampling
from framesift.video.spans import Span


@dataclass(frozen=True)
class Order:
    source: Source
    unpacked: Location
    samplings: dict[str, Sampling]  # By the name of the feature set.
    decoder: str
    span: Span
    span_seconds: float | None  # The answer is a Split if the video is much longer than this.
    picture_fps: float = ASSUMED_FPS
    drops_unused: bool = True  # Frames that are not picked may go undecoded.


@dataclass(frozen=True)
class LiveOrder:
    """A file that its writer still holds a lock on. Each snippet is sent at once, and the answer is Again."""

    path: str
    samplings: dict[str, Sampling]


@dataclass
class Clips:
    """Consecutive snippets for one feature set. Their pixels follow on the wire; with none, the last ones stand."""

    name: str
    shape: tuple[int, ...]  # One snippet's frames, height, width and 3.
    edges: list[int]
    seconds: list[float] = field(default_factory=list)  # The time of each frame, and then the end of the last.
    repeats: list[int] = field(default_factory=list)  # For each input, how many snippets it stands for.
    columns: dict[str, list[Any]] = field(default_factory=dict)  # What the decoder measured on each input.


@dataclass(frozen=True)
class Reading:
    """What decoding found. For a span, the count and times run from the start of the video."""

    frames: int
    fps: float
    seconds: float  # Pauses do not count.
    pauses: list[tuple[float, float]]
    lenses: tuple[int, ...]  # The tracks that show something else.
    size: tuple[int, int]
    damage: str | None
    recorded_at: datetime | None
    fingerprint: str | None
    crc32: int  # For a span, only of its own bytes.
    seams: tuple[int, int]  # The checksums of the frames before its start and before its end.
    decode_seconds: float


@dataclass(frozen=True)
class Split:
    spans: list[Span]


@dataclass(frozen=True)
class Failure:
    cause: str
    temporary: bool = False  # The cause may pass, so another try is worth it.


@dataclass(frozen=True)
class Again:
    """A short cut did not hold, so the video has to be read in order, with every frame decoded."""


Ending = Reading | Split | Again | Failure


class Wire:
    """Pickles and raw pixels over a socket pair. Pixels go straight into the receiver's buffer, without the GIL."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end

    def send(self, message: object) -> None:
        data = pickle.dumps(message)
        self.socket.sendall(len(data).to_bytes(8) + data)

    def receive(self) -> Any:
        size = int.from_bytes(self.fill(bytearray(8)))
        return pickle.loads(self.fill(bytearray(size)))

    def fill(self, buffer: Any) -> Any:
        view = memoryview(buffer).cast("B")
        while view:
            if not (count := self.socket.recv_into(view, 0, socket.MSG_WAITALL)):
                raise EOFError
            view = view[count:]
        return buffer

"""Filling a network's batches from whichever videos have frames ready."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor

from framesift.arrays import Floats
from framesift.encoders.network import Network
from framesift.errors import FramesiftError

_NO_ROOM = "the device has no room for even one input; free it, or use fewer encoders"

Owner = TypeVar("Owner")


class Pending(Protocol):
    """A network's outputs on their way from the device."""

    def done(self) -> bool: ...

    def result(self) -> dict[str, Tensor]: ...


class FromGpu:
    def __init__(self, outputs: dict[str, Tensor]) -> None:
        self._outputs = {name: values.to("cpu", non_blocking=True) for name, values in outputs.items()}
        self._arrival = torch.cuda.Event()
        self._arrival.record()

    def done(self) -> bool:
        return bool(self._arrival.query())

    def result(self) -> dict[str, Tensor]:
        self._arrival.synchronize()
        return self._outputs


@dataclass
class Batch(Generic[Owner]):
    outputs: Pending
    shares: list[tuple[Owner, int]]

    def split(self) -> Iterator[tuple[Owner, dict[str, Floats]]]:
        outputs, first = self.outputs.result(), 0
        for owner, count in self.shares:
            yield owner, {name: values[first : first + count].numpy().copy() for name, values in outputs.items()}
            first += count


class Batcher(Generic[Owner]):
    """Inputs go through in the order in which they came. `start` sets the network going on a batch."""

    def __init__(self, network: Network, batch_size: int | None, start: Callable[[Network, Tensor], Pending]) -> None:
        self._network, self._start = network, start
        self._size = batch_size or network.batch_size()
        self._waiting: deque[tuple[Owner, Tensor]] = deque()
        self._count = 0

    def add(self, owner: Owner, clips: Tensor) -> Iterator[Batch[Owner]]:
        inputs = self._prepared(clips)
        self._waiting.append((owner, inputs))
        self._count += len(inputs)
        while self._count >= self._size:
            yield from self._run()

    def drain(self) -> Iterator[Batch[Owner]]:
        while self._count:
            yield from self._run()

    def _prepared(self, clips: Tensor) -> Tensor:
        """Resizing takes floats of the whole frames. If those do not fit, it goes by snippets, and then by frames."""
        with suppress(torch.OutOfMemoryError):
            return self._network.prepare(clips)
        if (axis := int(len(clips) == 1)) and clips.shape[1] == 1:
            raise FramesiftError(_NO_ROOM)
        return torch.cat([self._prepared(half) for half in clips.chunk(2, axis)], axis)

    def _run(self) -> Iterator[Batch[Owner]]:
        taken, room = [], self._size
        while room and self._waiting:
            owner, inputs = self._waiting.popleft()
            if len(inputs) > room:
                self._waiting.appendleft((owner, inputs[room:]))
            taken.append((owner, inputs[:room]))
            room -= len(taken[-1][1])
        size = self._size - room
        try:
            outputs = self._start(self._network, torch.cat([inputs for _, inputs in taken]))
        except torch.OutOfMemoryError:
            if size == 1:
                raise FramesiftError(_NO_ROOM) from None
            self._size = size // 2
            self._waiting.extendleft(reversed(taken))
            return
        self._count -= size
        yield Batch(outputs, [(owner, len(inputs)) for owner, inputs in taken])

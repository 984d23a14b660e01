"""Sparing the network what it has just seen: a stream's pictures come once live, and again when they are stored."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor

Outputs = dict[str, Tensor]


class Memory:
    """It stands in for a CPU network's `encode`, and keeps the outputs for the latest `size` inputs."""

    def __init__(self, encode: Callable[[Tensor], Outputs], size: int) -> None:
        self._encode, self._size = encode, size
        self._known, self._lock = OrderedDict[bytes, Outputs](), threading.Lock()

    def __call__(self, batch: Tensor) -> Outputs:
        keys = [hashlib.sha256(each.contiguous().numpy().data).digest() for each in batch]
        with self._lock:
            rows = {key: self._known[key] for key in keys if key in self._known}
        if new := [place for place, key in enumerate(keys) if key not in rows]:
            outputs = self._encode(batch[new])
            rows |= {keys[at]: {name: outputs[name][row].clone() for name in outputs} for row, at in enumerate(new)}
        with self._lock:
            self._known |= rows
            while len(self._known) > self._size:
                self._known.popitem(last=False)
        return {name: torch.stack([rows[key][name] for key in keys]) for name in rows[keys[0]]}

"""The training loop of both networks: samples on disk, checkpoints, and one result for a seed."""

import io
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from framesift.arrays import Floats
from framesift.console import Progress, note
from framesift.encoders.onednn import fastest_products
from framesift.errors import FramesiftError, StorageError
from framesift.files import Location
from framesift.hashing import digest
from framesift.store.models import Epoch, ModelCard, Trained

_CHECKPOINT_SECONDS = 10


class Samples:
    """Arrays in a temporary file, read back one at a time, so that a set may be larger than memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: list[tuple[int, tuple[int, ...]]] = []

    def __len__(self) -> int:
        return len(self._places)

    def add(self, array: Floats) -> None:
        self._places.append((self._file.seek(0, io.SEEK_END), array.shape))
        try:
            self._file.write(array.astype(np.float32).tobytes())
        except OSError as error:
            raise StorageError(
                f"cannot keep the samples in {tempfile.gettempdir()}: {error.strerror}; set TMPDIR"
            ) from error

    def __getitem__(self, index: int) -> Tensor:
        offset, shape = self._places[index]
        self._file.seek(offset)
        return torch.frombuffer(bytearray(self._file.read(4 * math.prod(shape))), dtype=torch.float32).view(shape)


@contextmanager
def sample_file() -> Iterator[Samples]:
    with tempfile.TemporaryFile() as file:
        yield Samples(file)


def fit(
    build: Callable[[], Any],
    batch_of: Callable[[list[int]], Sequence[Tensor]],
    count: int,
    epochs: int,
    card: ModelCard,
    checkpoint: Location | None,
    device: torch.device,
    held_out_auc: Callable[[Any], float | None] = lambda model: None,
) -> Trained:
    """Train `build()`, whose `loss` takes what `batch_of` makes of some of the `count` samples."""
    seed, batch_size, rate = (card.settings[key] for key in ("seed", "batch_size", "learning_rate"))
    with _repeatable(device):
        torch.manual_seed(seed)
        model = build().to(device)
        optimizer = torch.optim.Adam(model.parameters(), rate, fused=True)
        run, history, saved = digest(card.recipe()), list[Epoch](), -math.inf
        if checkpoint and checkpoint.stat():
            state = torch.load(io.BytesIO(checkpoint.read_bytes()), device, weights_only=True)
            if state["run"] == run:
                model.load_state_dict(state["model"])
                optimizer.load_state_dict(state["optimizer"])
                note(f"Resuming after epoch {len(history := state['history'])}")
        with Progress("Training", epochs - len(history), "epochs") as progress:
            for epoch in range(len(history), epochs):
                torch.manual_seed(int(digest([seed, epoch])[:15], 16))  # Then a resumed run draws the same.
                batches, losses = torch.randperm(count).split(batch_size), list[float]()
                for step, batch in enumerate(batches):
                    share = (epoch + step / len(batches)) / epochs
                    optimizer.param_groups[0]["lr"] = rate * (1 + math.cos(math.pi * share)) / 2
                    optimizer.zero_grad()
                    with fastest_products(device):
                        loss = model.train().loss(*(tensor.to(device) for tensor in batch_of(batch.tolist())))
                    if not math.isfinite(value := loss.item()):
                        raise FramesiftError(f"training diverged in epoch {epoch + 1}; lower the learning rate")
                    loss.backward()
                    optimizer.step()
                    losses.append(value)
                with torch.no_grad():
                    history.append({"loss": statistics.fmean(losses), "held_out_auc": held_out_auc(model.eval())})
                if checkpoint and time.monotonic() - saved > _CHECKPOINT_SECONDS:
                    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                    with checkpoint.writing() as path, path.open("wb") as file:
                        torch.save(state | {"run": run, "history": history}, file)
                    saved = time.monotonic()
                progress.advance(remark=f"loss {statistics.fmean(losses):.4f}")
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    return Trained(safetensors.torch.save(weights), history)


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """The caller's random state and settings are left as they were."""
    earlier = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(earlier or device.type == "cuda", warn_only=True)
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
    finally:
        torch.use_deterministic_algorithms(earlier)

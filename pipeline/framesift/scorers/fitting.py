"""The training loop that both models use: samples on disk, a checkpoint each epoch, and one result for a seed."""

import io
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from framesift.arrays import Floats
from framesift.console import Progress, note
from framesift.encoders.onednn import prefer_onednn
from framesift.errors import FramesiftError, StorageError
from framesift.hashing import digest
from framesift.scorers.trace.settings import FusionSettings
from framesift.scorers.trm.settings import TrmSettings
from framesift.store.models import ModelCard, StoredModel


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
    settings: TrmSettings | FusionSettings,
    card: ModelCard,
    stored: StoredModel,
    device: torch.device,
) -> None:
    """Train `build()`, whose `loss` takes what `batch_of` makes of some of the `count` samples, and save it."""
    with _repeatable(device), prefer_onednn(device):
        torch.manual_seed(settings.seed)
        model = build().to(device).train()
        optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate, fused=True)
        epochs = settings.epochs_for(count) if isinstance(settings, TrmSettings) else settings.epochs
        run, done = digest(card.recipe()), 0
        if stored.checkpoint.stat():
            state = torch.load(io.BytesIO(stored.checkpoint.read_bytes()), device, weights_only=True)
            if state["run"] == run:
                model.load_state_dict(state["model"])
                optimizer.load_state_dict(state["optimizer"])
                note(f"Resuming after epoch {(done := state['epochs'])}")
        with Progress("Training", epochs - done, "epochs") as progress:
            for epoch in range(done, epochs):
                torch.manual_seed(int(digest([settings.seed, epoch])[:15], 16))  # so that a resumed run draws the same
                batches, total = torch.randperm(count).split(settings.batch_size), 0.0
                for step, batch in enumerate(batches):
                    share = (epoch + step / len(batches)) / epochs
                    optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 + math.cos(math.pi * share)) / 2
                    optimizer.zero_grad()
                    loss = model.loss(*(tensor.to(device) for tensor in batch_of(batch.tolist())))
                    if not math.isfinite(value := loss.item()):
                        raise FramesiftError(f"training diverged in epoch {epoch + 1}; lower the learning rate")
                    loss.backward()
                    optimizer.step()
                    total += value
                state = {
                    "run": run,
                    "epochs": epoch + 1,
                    "model": model.state_dict(),
                    "optimizer": optimizer.state_dict(),
                }
                with stored.checkpoint.writing() as path, path.open("wb") as file:
                    torch.save(state, file)
                progress.advance(remark=f"loss {total / len(batches):.4f}")
    stored.save(
        card, safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()})
    )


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

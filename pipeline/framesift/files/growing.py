"""A local file that is still being written. Its writer holds a lock on it, which a kill releases."""

import fcntl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

_POLL_SECONDS = 0.05


def is_being_written(path: str) -> bool:
    try:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


class Growing:
    """Reading waits for more, until the writer has finished. `tick` is called meanwhile."""

    def __init__(self, file: IO[bytes], tick: Callable[[], None]) -> None:
        self._file, self._tick = file, tick

    def read(self, size: int) -> bytes:
        while not (data := self._file.read(size)):
            if not is_being_written(self._file.name):
                return self._file.read(size)
            self._tick()
            time.sleep(_POLL_SECONDS)
        return data

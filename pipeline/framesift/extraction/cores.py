"""Running networks on a CPU."""

import ctypes
import platform
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # from malloc.h


class Cores:
    """Each core takes a batch of its own. Threads that share one batch all stall whenever one is interrupted."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._threads, self._room = ThreadPoolExecutor(count), threading.Semaphore(count + 1)
        if platform.libc_ver()[0] == "glibc":  # By default it returns each layer's memory, and asks again.
            libc = ctypes.CDLL(None)
            libc.mallopt(_M_TOP_PAD, 128 << 20)
            libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)

    def submit(self, work: Callable[[], Result]) -> Future[Result]:
        """Waits while every core is busy and one more batch is ready."""
        self._room.acquire()
        future = self._threads.submit(work)
        future.add_done_callback(lambda _: self._room.release())
        return future

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

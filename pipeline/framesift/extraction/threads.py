"""A worker's threads and the queues between them, which all end together."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

_POLL_SECONDS = 0.1


class StoppedError(Exception):
    """The worker has been closed, or another of its threads has failed."""


class Crew:
    def __init__(self) -> None:
        self.ended: Future[Any] = Future()  # It gets the first error of any thread.
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()

    def start(self, loop: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=self.watch, args=(loop,), daemon=True))
        self._threads[-1].start()

    def watch(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self.stop(error)

    def stop(self, error: BaseException | None = None) -> None:
        with self._lock:
            if not self.ended.done():
                self.ended.set_exception(error or StoppedError())

    def join(self, seconds: float) -> None:
        for thread in self._threads:
            thread.join(seconds)


class Channel(Generic[Item]):
    """A queue on which nobody keeps waiting once the crew has stopped."""

    def __init__(self, crew: Crew, size: int = 0) -> None:
        self._crew, self._queue = crew, queue.Queue[Item](size)

    def put(self, item: Item) -> None:
        while not self._crew.ended.done():
            with suppress(queue.Full):
                return self._queue.put(item, timeout=_POLL_SECONDS)
        raise StoppedError

    def poll(self, seconds: float = _POLL_SECONDS) -> Item | None:
        if self._crew.ended.done():
            raise StoppedError
        with suppress(queue.Empty):
            return self._queue.get(timeout=seconds)
        return None

    def get(self) -> Item:
        while (item := self.poll()) is None:
            pass
        return item

    def finish_one(self) -> None:
        self._queue.task_done()

    @property
    def busy(self) -> bool:
        """Whether an item has been put and not yet finished."""
        return self._queue.unfinished_tasks > 0


class Budget:
    """Bytes that threads take and give back. One request may exceed it, but only alone."""

    def __init__(self, crew: Crew, size: int) -> None:
        self._crew, self._size, self._taken, self._changed = crew, size, 0, threading.Condition()

    def take(self, count: int) -> None:
        with self._changed:
            while self._taken and self._taken + count > self._size:
                if self._crew.ended.done():
                    raise StoppedError
                self._changed.wait(_POLL_SECONDS)
            self._taken += count

    def give_back(self, count: int) -> None:
        with self._changed:
            self._taken -= count
            self._changed.notify_all()

"""A worker's handle on one decoder process. A crash or a hang there costs one video."""

import math
import signal
import socket
import struct
from collections.abc import Callable

import torch

from framesift.errors import FramesiftError
from framesift.extraction.children import start_child
from framesift.extraction.messages import Clips, Ending, Failure, LiveOrder, Order, Wire
from framesift.extraction.threads import Budget


class Supervisor:
    def __init__(self, timeout_seconds: float, pin_memory: bool, budget: Budget) -> None:
        """Whoever is delivered pixels gives their bytes back to the `budget`."""
        self._timeout_seconds, self._pin_memory, self._budget = timeout_seconds, pin_memory, budget
        self._start()

    def decode(self, order: Order | LiveOrder, deliver: Callable[[Clips, torch.Tensor], None]) -> Ending:
        if self._process.poll() is not None:  # it died while idle, which is not this video's doing
            self.restart()
        self._await_greeting()
        try:
            self._wire.send(order)
            while not isinstance(message := self._wire.receive(), Ending):
                if message is not None:
                    deliver(message, self._pixels((len(message.repeats), *message.shape)))
            return message
        except BlockingIOError:
            failure = Failure(f"the decoder made no progress for {self._timeout_seconds:g} s", temporary=True)
        except (EOFError, ConnectionError):
            code = self._process.wait()
            how = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            # These two come from outside, as when memory runs short. The others are the file's doing.
            failure = Failure(f"the decoder crashed ({how})", temporary=-code in (signal.SIGKILL, signal.SIGTERM))
        self.restart()
        return failure

    def interrupt(self) -> None:
        """Make a `decode` in another thread return."""
        self._process.kill()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._wire.socket.close()

    def _pixels(self, shape: tuple[int, ...]) -> torch.Tensor:
        self._budget.take(math.prod(shape))
        try:
            pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self._pin_memory)
            self._wire.fill(pixels.numpy().reshape(-1))
        except BaseException:
            self._budget.give_back(math.prod(shape))
            raise
        return pixels

    def restart(self) -> None:
        self.close()
        self._start()

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
            descriptor = theirs.fileno()
            self._process = start_child("framesift.extraction.decoder_process", str(descriptor), pass_fds=[descriptor])
        self._wire, self._greeted = Wire(ours), False

    def _await_greeting(self) -> None:
        """A slow start is not a hang, and a broken installation is not a broken video."""
        if self._greeted:
            return
        try:
            self._wire.receive()
        except (EOFError, ConnectionError):
            if self._process.wait() >= 0:
                raise FramesiftError(
                    "a decoder process cannot start; its error is above, or in the worker's log in Ray's folder"
                ) from None
            self.restart()
            self._await_greeting()
            return
        # Python's own timeout would make the socket non-blocking, and every read a small one.
        seconds, fraction = divmod(self._timeout_seconds, 1)
        limit = struct.pack("ll", int(seconds), int(fraction * 1e6))
        self._wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, limit)
        self._greeted = True

"""One connection to a stream, copied into Matroska segments. A kill leaves all but the last frame readable.

It reads its order from standard input, so that no password is on a command line, and tells what happens in JSON lines.
"""

import fcntl
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NoReturn

import av

from framesift.errors import StorageError, UsageError
from framesift.watching.connecting import connect
from framesift.watching.segments import TITLE, segment_path

_JUMP_SECONDS = 15  # A timestamp that departs this far from the time of its arrival begins a new clock.
_DRIFT_SECONDS = 2
_MILLISECOND = Fraction(1, 1000)


class WallClock:
    """Unix times that follow a stream's timestamps, and are tied to when its packets arrive."""

    def __init__(self) -> None:
        self.latest = self._arrived = 0.0
        self._shift: float | None = None

    def time_of(self, packet: Any, may_reset: bool) -> float:
        now = time.time()
        expected = self.latest + max(now - self._arrived, 0.001)
        if packet.pts is None:
            self.latest = expected
        else:
            stated = float(packet.pts * packet.time_base)
            if self._shift is None or abs(stated + self._shift - expected) > _JUMP_SECONDS:
                self._shift = expected - stated
            if may_reset and abs(stated + self._shift - now) > _DRIFT_SECONDS:
                self._shift = now - stated
            self.latest = stated + self._shift
        self._arrived = now
        return self.latest


def record(source: av.container.InputContainer, folder: Path, seconds: float, ended: threading.Event) -> None:
    if not source.streams.video:
        raise UsageError("it has no video")
    stream, clock, start = source.streams.video[0], WallClock(), None
    with ExitStack() as segment:
        packet: Any
        for packet in (each for each in source.demux(stream) if each.size):
            if ended.is_set():
                return
            cuts = packet.is_keyframe and (start is None or clock.latest - start >= seconds - 0.1)
            moment = clock.time_of(packet, may_reset=cuts)
            if cuts:
                segment.close()
                target = segment.enter_context(_segment(segment_path(folder, start := moment), stream))
            if start is not None:
                duration = round((packet.duration or 0) * packet.time_base / _MILLISECOND)
                # Matroska keeps no decoding times, and cameras' are often wrong.
                packet.pts, packet.dts, packet.duration = max(0, round(1000 * (moment - start))), 0, duration
                packet.stream, packet.time_base = target.streams[0], _MILLISECOND
                with _on_disk(folder):
                    target.mux(packet)


@contextmanager
def _segment(path: Path, like: av.VideoStream) -> Iterator[av.container.OutputContainer]:
    with ExitStack() as stack:
        with _on_disk(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(lock := stack.enter_context(path.open("xb")), fcntl.LOCK_EX)
            options = {"cluster_time_limit": "0", "flush_packets": "1"}
            target = av.open(str(path), "w", "matroska", container_options=options)
            target.metadata["title"] = TITLE
            try:
                target.add_stream_from_template(like, opaque=True)
            except ValueError:
                path.unlink()
                raise UsageError(f"its codec, {like.codec_context.name}, cannot be kept in Matroska") from None
        _tell(segment=str(path))
        try:
            yield target
        finally:
            with _on_disk(path.parent):
                target.close()
                os.fsync(lock.fileno())


@contextmanager
def _on_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot record in {folder}: {error.strerror}") from None


def _tell(**facts: object) -> None:
    with suppress(BrokenPipeError):
        os.write(1, json.dumps(facts).encode() + b"\n")


def _end(cause: str, kind: str) -> NoReturn:
    _tell(cause=cause, kind=kind)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    order, ended = json.loads(sys.stdin.readline()), threading.Event()

    def end_with_parent() -> None:
        os.read(0, 1)
        ended.set()
        time.sleep(1)  # The next packet closes the segment, if one comes.
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        record(connect(order["url"]), Path(order["folder"]), order["seconds"], ended)
    except (UsageError, StorageError) as error:
        _end(str(error), "usage" if isinstance(error, UsageError) else "storage")
    except Exception as error:  # Most errors' texts hold the URL, so only the system's own words are passed on.
        reason = getattr(error, "reason", error)
        _end(
            getattr(reason, "strerror", None) or (str(error) if type(error) is OSError else type(reason).__name__),
            "link",
        )
    _end("the stream ended", "link")


if __name__ == "__main__":
    main()

"""A decoder process. It imports neither torch nor Ray, and lives only as long as its worker."""

import io
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import av

from framesift.errors import StorageError, VideoError
from framesift.extraction.messages import Again, Ending, Failure, LiveOrder, Order, Reading, Split, Wire
from framesift.extraction.outbox import Outbox
from framesift.files import expect_outages
from framesift.files.growing import Growing
from framesift.sources.content import fingerprint
from framesift.sources.reading import open_source
from framesift.sources.window import Window
from framesift.video.clock import Clock
from framesift.video.decord_pixels import decord_frames
from framesift.video.pictures import Frame
from framesift.video.reader import Video, open_growing, open_video
from framesift.video.sampling import MissingHistoryError, Sampler, UndecodedError
from framesift.video.sequences import PictureSequence
from framesift.video.spans import Seam, count_spans, split
from framesift.video.tracks import further_lenses

_TICK_SECONDS = 0.25
_SPAN_OVERHEAD = 0.12  # the share of a video that all its spans together may fetch twice from a bucket


class _SignOfLife:
    def __init__(self, wire: Wire) -> None:
        self._wire, self._sent = wire, time.monotonic()

    def __call__(self) -> None:
        if time.monotonic() - self._sent > _TICK_SECONDS:
            self._wire.send(None)
            self._sent = time.monotonic()


class OrderRunner:
    """The work on one order."""

    def __init__(self, order: Order, wire: Wire) -> None:
        self._order, self._wire = order, wire
        self._tick, self._cpu_at_start = _SignOfLife(wire), time.process_time()

    def run(self) -> Ending:
        try:
            with open_source(self._order.source, self._order.unpacked, self._tick) as window:
                window.sum_only(self._order.span.start_byte, self._order.span.end_byte)
                try:
                    return self._read(window, window.buffered())
                finally:
                    if window.fault:
                        raise window.fault
        except StorageError as error:
            return Failure(str(error), temporary=True)
        except MemoryError:
            return Failure("the decoder ran out of memory", temporary=True)
        except VideoError as error:
            return Failure(str(error))
        except av.FFmpegError as error:
            return Failure(f"it cannot be decoded: {error.strerror}")
        except (MissingHistoryError, UndecodedError):
            return Again()

    def _read(self, window: Window, file: io.BufferedReader) -> Ending:
        order, span = self._order, self._order.span
        seams = Seam(span.start, span.seam_frames), Seam(span.end, span.seam_frames)
        if order.source.pictures:
            window.read_ahead(None)
            sequence = PictureSequence(file, order.source.places, order.picture_fps, self._tick)
            reading = self._sample(sequence, sequence.frames(), window, file, seams)
            return replace(reading, fps=order.picture_fps, damage=reading.damage or order.source.gap)
        with open_video(file, self._tick, order.source.track) as video:
            count = count_spans(video, order.span_seconds) if order.span_seconds and order.decoder == "pyav" else 1
            if (
                window.remote and video.format == "mov"
            ):  # every span fetches the index again, and a block too much at each end
                count = min(count, int(_SPAN_OVERHEAD * window.size / (window.fetched + 2 * window.block_size)))
            window.read_ahead(span.end_byte)
            if count > 1 and not window.is_copy:
                return Split(split(video, count, list(order.samplings.values())))
            exact = [range(span.start - 2 * span.seam_frames, span.start), *(seam.frames for seam in seams)]
            frames = (
                decord_frames(video, file)
                if order.decoder == "decord"
                else video.frames(span.entry, exact, list(order.samplings.values()), order.drops_unused)
            )
            reading = self._sample(video, frames, window, file, seams)
        if span.whole:
            window.verify(self._tick)
        elif video.clock.repaired or video.clock.pauses:
            return Again()  # Its timestamps depend on earlier frames.
        is_main = span.start == 0 and order.source.track is None
        return replace(reading, lenses=further_lenses(file, video.tracks)) if is_main else reading

    def _sample(
        self,
        video: Video | PictureSequence,
        frames: Iterator[Frame],
        window: Window,
        file: io.BufferedReader,
        seams: tuple[Seam, Seam],
    ) -> Reading:
        span, samplings = self._order.span, self._order.samplings
        samplers = {Outbox(name, x, self._wire): Sampler(x, span.start, span.end) for name, x in samplings.items()}
        frame = _post_snippets(frames, video.clock, samplers, seams)
        paused = sum(end - start for start, end in video.clock.pauses)
        return Reading(
            frames=frame.index + 1,
            # The last frame's duration is often a guess, so the rate comes from the intervals between frames.
            fps=frame.index / (frame.seconds - paused) if frame.index else 1 / video.clock.end_seconds,
            seconds=video.clock.end_seconds - paused,
            pauses=video.clock.pauses,
            lenses=(),
            size=video.size,
            damage=video.damage,
            recorded_at=video.recorded_at,
            fingerprint=fingerprint(file) if span.start == 0 else None,
            crc32=window.crc32(self._tick),
            seams=(seams[0].checksum, seams[1].checksum),
            decode_seconds=time.process_time() - self._cpu_at_start,
        )


def _post_snippets(
    frames: Iterator[Frame], clock: Clock, samplers: dict[Outbox, Sampler], seams: Sequence[Seam]
) -> Frame:
    """This gives the last frame that was read."""
    for frame in frames:
        for seam in seams:
            seam.add(frame)
        for outbox, sampler in samplers.items():
            for snippet in sampler.add(frame):
                outbox.post(snippet)
        if all(sampler.finished for sampler in samplers.values()):
            break
    for outbox, sampler in samplers.items():
        for snippet in sampler.close(clock.end_seconds):
            outbox.post(snippet)
        outbox.send()
    return frame


def _follow(order: LiveOrder, wire: Wire) -> Again:
    """Whatever is wrong with the file is reported when it is read for the store."""
    samplers = {Outbox(name, each, wire, at_once=True): Sampler(each) for name, each in order.samplings.items()}
    with (
        suppress(VideoError, av.FFmpegError, FileNotFoundError),
        open(order.path, "rb", buffering=0) as file,
        open_growing(Growing(file, tick := _SignOfLife(wire)), tick) as video,
    ):
        _post_snippets(video.frames(), video.clock, samplers, ())
    return Again()


def _exit_with_parent() -> None:
    """Standard input closes when the worker dies. This thread notices even while the decoder hangs."""
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    expect_outages()
    wire = Wire(socket.socket(fileno=int(sys.argv[1])))
    with suppress(EOFError, ConnectionError):
        wire.send(None)
        while True:
            order = wire.receive()
            wire.send(_follow(order, wire) if isinstance(order, LiveOrder) else OrderRunner(order, wire).run())


if __name__ == "__main__":
    main()

"""A decoder process. It imports neither torch nor Ray, and lives only as long as its worker."""

import io
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

import av
import numpy as np

from framesift.arrays import Pixels
from framesift.errors import StorageError, VideoError
from framesift.extraction.messages import Clips, Ending, Failure, Order, Reading, Split, Wire
from framesift.files import expect_outages
from framesift.sources.content import fingerprint
from framesift.sources.reading import Window, open_source
from framesift.video.areas import Areas
from framesift.video.decord_pixels import decord_frames
from framesift.video.reader import Video, open_video
from framesift.video.sampling import MissingHistoryError, Sampler, Snippet
from framesift.video.spans import Seam, count_spans, split

_MESSAGE_BYTES = 2 << 20
_TICK_SECONDS = 0.25
_SPAN_OVERHEAD = 0.12  # the share of a video that all its spans together may fetch twice from a bucket


class OrderRunner:
    """The work on one order."""

    def __init__(self, order: Order, wire: Wire) -> None:
        self._order, self._wire = order, wire
        self._outbox: dict[str, tuple[Clips, list[Pixels]]] = {}
        self._ticked, self._cpu_at_start = time.monotonic(), time.process_time()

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
        except MissingHistoryError:
            return Failure("a span began too late")

    def _read(self, window: Window, file: io.BufferedReader) -> Ending:
        order = self._order
        with open_video(file, self._tick) as video:
            count = count_spans(video, order.span_seconds) if order.span_seconds and order.decoder == "pyav" else 1
            if window.remote:  # every span fetches the index again, and a block too much at each end
                count = min(count, int(_SPAN_OVERHEAD * window.size / (window.fetched + 2 * window.block_size)))
            if count > 1 and not window.is_copy:
                return Split(split(video, count, list(order.samplings.values())))
            reading = self._sample(video, window, file)
        if order.span.whole:
            window.verify(self._tick)
        return reading

    def _sample(self, video: Video, window: Window, file: io.BufferedReader) -> Ending:
        span = self._order.span
        samplers = {name: Sampler(each, span.start, span.end) for name, each in self._order.samplings.items()}
        seams = Seam(span.start, span.seam_frames), Seam(span.end, span.seam_frames)
        for frame in decord_frames(video, file) if self._order.decoder == "decord" else video.frames(span.entry):
            for seam in seams:
                seam.add(frame)
            for name, sampler in samplers.items():
                for snippet in sampler.add(frame):
                    self._post(name, snippet)
            if all(sampler.finished for sampler in samplers.values()):
                break
        for name, sampler in samplers.items():
            for snippet in sampler.close(video.clock.end_seconds):
                self._post(name, snippet)
            self._send(name)
        if not span.whole and video.clock.repaired:
            return Failure("its timestamps depend on earlier frames")
        return Reading(
            frames=frame.index + 1,
            last_frame_seconds=frame.seconds,
            seconds=video.clock.end_seconds,
            size=video.size,
            damage=video.damage,
            recorded_at=video.recorded_at,
            fingerprint=fingerprint(file) if span.start == 0 else None,
            crc32=window.crc32(self._tick),
            seams=(seams[0].checksum, seams[1].checksum),
            decode_seconds=time.process_time() - self._cpu_at_start,
        )

    def _post(self, name: str, snippet: Snippet) -> None:
        if (areas := self._order.samplings[name].focus) is not None:
            self._post_focus(name, snippet, areas)
            return
        height, width, _ = snippet.picked[0].rgb().shape  # the size can change in mid-snippet
        shape = (len(snippet.picked), height, width, 3)
        if name in self._outbox and self._outbox[name][0].shape != shape:
            self._send(name)
        clips, pixels = self._outbox.setdefault(name, (Clips(name, shape, [snippet.start_frame]), []))
        clips.edges.append(snippet.start_frame + len(snippet.frame_seconds))
        clips.seconds[-1:] = [*snippet.frame_seconds, snippet.end_seconds]
        pixels += [frame.rgb((width, height)) for frame in snippet.picked]
        if len(pixels) * max(pixels[0].nbytes, 224 * 224 * 3) >= _MESSAGE_BYTES:  # tiny frames grow on the device
            self._send(name)

    def _post_focus(self, name: str, snippet: Snippet, areas: Areas) -> None:
        from framesift.video.focus import focus_of  # This imports OpenCV.

        focus, end_frame = focus_of(snippet, areas), snippet.start_frame + len(snippet.frame_seconds)
        columns = {"box": np.array([focus.box]), "abruptness": np.array([focus.abruptness])}
        seconds = [*snippet.frame_seconds, snippet.end_seconds]
        clips = Clips(name, (1, *focus.pixels.shape), [snippet.start_frame, end_frame], seconds, columns)
        self._outbox[name] = clips, [focus.pixels]
        self._send(name)

    def _send(self, name: str) -> None:
        if name in self._outbox:
            clips, pixels = self._outbox.pop(name)
            self._wire.send(clips)
            for picture in pixels:
                self._wire.socket.sendall(np.ascontiguousarray(picture).data)

    def _tick(self) -> None:
        if time.monotonic() - self._ticked > _TICK_SECONDS:
            self._wire.send(None)
            self._ticked = time.monotonic()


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
            wire.send(OrderRunner(wire.receive(), wire).run())


if __name__ == "__main__":
    main()

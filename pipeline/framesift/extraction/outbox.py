"""Gathering one feature set's snippets into messages for the worker."""

import numpy as np

from framesift.arrays import Pixels
from framesift.extraction.messages import Clips, Wire
from framesift.video.focus import focus_of
from framesift.video.holding import Holding
from framesift.video.sampling import Sampling, Snippet

_MESSAGE_BYTES = 2 << 20
_SMALLEST_BYTES = 224 * 224 * 3  # Tiny frames grow on the device.


class Outbox:
    def __init__(self, name: str, sampling: Sampling, wire: Wire, at_once: bool = False) -> None:
        self._at_once = at_once
        self._name, self._areas, self._wire = name, sampling.focus, wire
        self._holding = Holding() if sampling.holds else None
        self._clips: Clips | None = None
        self._pixels: list[Pixels] = []

    def post(self, snippet: Snippet) -> None:
        if self._clips and self._clips.seconds[-1] != snippet.frame_seconds[0]:  # No message spans a pause.
            self.send()
        verdict = self._holding.judge(snippet) if self._holding else "moving"
        if self._clips and verdict == "same":
            self._clips.repeats[-1] += 1
        elif self._at_once and verdict == "same":
            self._clips = Clips(self._name, (), [snippet.start_frame])
        else:
            self._clips = self._add_pictures(snippet, still=verdict != "moving")
        self._clips.edges.append(snippet.start_frame + len(snippet.frame_seconds))
        self._clips.seconds[-1:] = [*snippet.frame_seconds, snippet.end_seconds]
        if self._at_once:
            self.send()

    def send(self) -> None:
        if self._clips:
            self._wire.send(self._clips)
            for picture in self._pixels:
                self._wire.socket.sendall(np.ascontiguousarray(picture).data)
        self._clips, self._pixels = None, []

    def _add_pictures(self, snippet: Snippet, still: bool) -> Clips:
        if self._areas is None:
            height, width, _ = snippet.picked[0].rgb().shape  # The size can change in mid-snippet.
            pictures, measured = [frame.rgb((width, height)) for frame in snippet.picked], {}
        else:
            focus = focus_of(snippet, self._areas, still)
            pictures, measured = [focus.pixels], {"box": focus.box, "abruptness": focus.abruptness}
        shape = (len(pictures), *pictures[0].shape)
        is_full = len(self._pixels) * max(pictures[0].nbytes, _SMALLEST_BYTES) >= _MESSAGE_BYTES
        if self._clips and (is_full or self._clips.shape != shape):
            self.send()
        clips = self._clips or Clips(self._name, shape, [snippet.start_frame])
        clips.repeats.append(1)
        for name, value in measured.items():
            clips.columns.setdefault(name, []).append(value)
        self._pixels += pictures
        return clips

"""CLIP on the place that moves, twice a second at any frame rate."""

from typing import Literal

from framesift.encoders.clip import ClipSpec
from framesift.encoders.spec import SnippetSpec

TICKS_PER_SECOND = 10


class MotionSpec(ClipSpec):
    focuses = True

    crops: Literal[1] = 1
    """The place that moves is its one view."""
    frame: Literal["middle"] = "middle"
    """The frame that is encoded."""
    fit: Literal["whole"] = "whole"
    """The crop is square already."""

    def snippets(self, given: SnippetSpec) -> SnippetSpec:
        return SnippetSpec(snippet_frames=TICKS_PER_SECOND // 2, fps=TICKS_PER_SECOND)

    def picks(self, snippet_frames: int) -> tuple[int, ...]:
        return (2 - TICKS_PER_SECOND, 0, 2, 4)

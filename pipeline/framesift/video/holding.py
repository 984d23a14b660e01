"""Finding the snippets that show nothing new, so that the network need not see them."""

from typing import Literal

from framesift.arrays import Pixels
from framesift.video.change import Lookout
from framesift.video.sampling import Snippet

_LONGEST_HOLD_SECONDS = 120


class Holding:
    """Pictures are compared with the last that was encoded, so that a slow change adds up until it counts."""

    def __init__(self) -> None:
        self._lookout, self._since = Lookout(), 0.0
        self._encoded: Pixels | None = None  # This is None while something moves.

    def judge(self, snippet: Snippet) -> Literal["same", "still", "moving"]:
        middle = snippet.picked[len(snippet.picked) // 2]
        grey = self._lookout.grey(middle.decoded, middle.display)
        others = (self._lookout.grey(each.decoded, each.display) for each in snippet.picked if each is not middle)
        if any(self._lookout.differ(grey, other) for other in others):
            self._encoded = None
            return "moving"
        is_recent = middle.seconds - self._since < _LONGEST_HOLD_SECONDS
        if self._encoded is not None and is_recent and not self._lookout.differ(self._encoded, grey):
            return "same"
        self._encoded, self._since = grey, middle.seconds
        return "still"

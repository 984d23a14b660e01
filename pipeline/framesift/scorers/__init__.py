"""The scorers: stored features in, a score for each snippet out. Each method lives whole in its own folder."""

from framesift.scorers.base import Scorer

__all__ = ["Scorer"]

"""Finding the level that a user's own normal footage crosses only as often as they can bear."""

import numpy as np

from framesift.arrays import Floats

_MAX_FLAGGED_SHARE = 0.05  # A lower threshold gives few events too, by making them endless.


def steps(scores: Floats) -> tuple[Floats, Floats]:
    """Each stretch of one score with its length, and then a gap that parts this video from the next."""
    starts = np.flatnonzero(np.diff(scores, prepend=-1))
    return np.append(scores[starts], -1), np.append(np.diff(starts, append=len(scores)), 0)


def lowest_level(levels: Floats, lengths: Floats, allowed: int) -> float:
    """Going down from the top, the first score that would be one event too many if it were flagged."""
    order = np.argsort(-levels, kind="stable")
    turn = np.pad(np.argsort(order), 1, constant_values=len(order))
    joined = (turn[:-2] < turn[1:-1]).astype(int) + (turn[2:] < turn[1:-1])  # with neighbours that were flagged sooner
    too_many = (np.cumsum(1 - joined[order]) > allowed) | (
        np.cumsum(lengths[order]) > _MAX_FLAGGED_SHARE * lengths.sum()
    )
    return float(levels[order[too_many.argmax()]])

"""The protocol."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from framesift.settings import Settings


class EvaluationSettings(Settings):
    interval_ends: Literal["exclusive", "inclusive"] = "exclusive"
    """Whether an annotation's end frame is anomalous. RTFM and LAVAD include it."""
    drop_tail: bool = False
    """Leave out the frames after a video's last whole snippet, as published feature sets do."""
    segment_frames: PositiveInt = 16
    """The length of that snippet, and of a segment in the segment-level metrics."""
    unit: Literal["frames", "seconds"] | None = None
    """What plain numbers mean in annotations whose headings do not say."""
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    """For `far`, the F1 scores and the detections behind mAP."""
    resamples: Annotated[int, Field(ge=0, le=10_000)] = 1000
    """Bootstrap resamples of the videos. 0 gives no intervals."""
    seed: NonNegativeInt = 0
    """Of the bootstrap."""

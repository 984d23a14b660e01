"""How archives and streams are followed."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from framesift.settings import AnyPath, Settings


class WatchSettings(Settings):
    settle_seconds: NonNegativeFloat = 2
    """A file is taken once it has not changed for this long."""
    segment_seconds: Annotated[float, Field(ge=2, le=900)] = 60
    """A stream is cut at the first keyframe after this long."""
    recordings: AnyPath | None = None
    """The local folder for streams' segments. By default, OUT/recordings."""
    keep_days: PositiveFloat | None = None
    """Delete a stream's scored segments once they are this old. Their results stay."""
    keep_gigabytes: PositiveFloat | None = None
    """Delete the oldest scored segments while those of all the streams take more than this."""

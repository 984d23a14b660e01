"""What goes into the report."""

from pydantic import NonNegativeInt

from framesift.settings import Settings


class ReportSettings(Settings):
    pictures: NonNegativeInt = 100
    """How many of the top incidents get a picture. With 0 here and for `clips`, the report holds no footage."""
    clips: NonNegativeInt = 12
    """How many of them get a clip."""
    heat_maps: NonNegativeInt = 12
    """How many of those with a picture also get a heat map of what matched their sentences."""

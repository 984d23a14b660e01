"""Showing where in its picture an event is: a box, or a heat map of what matched its sentences."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw

from framesift.console import note
from framesift.encoders.clip import ClipSpec
from framesift.encoders.recipe import FeatureRecipe
from framesift.errors import FramesiftError
from framesift.store import Store
from framesift.store.recipes import Recipe
from framesift.video.areas import WHOLE, Box

if TYPE_CHECKING:
    from framesift.encoders.clip.heat import HeatMapper

_OUTLINE = (255, 196, 0)
_LEVELS = [0, 0.5, 0.75, 1]
_HEAT_COLOURS = [
    (60, 220, 255, 255),
    (0, 30, 140, 240),
    (120, 60, 0, 120),
    (0, 60, 170, 200),
]  # Red, green, blue, alpha.


def with_box(picture: Image.Image, box: list[float] | None) -> Image.Image:
    if box and Box(*box) != WHOLE:
        rows, columns = Box(*box).slices(picture.height, picture.width)
        ImageDraw.Draw(picture).rectangle(
            (columns.start, rows.start, columns.stop - 1, rows.stop - 1), None, _OUTLINE, 2
        )
    return picture


class HeatMaps:
    """CLIP is loaded only when a map has to be drawn."""

    def __init__(self, store: Store, scores: Recipe) -> None:
        self._store, self._scores = store, scores

    def draw(self, picture: Image.Image, event: Mapping[str, Any]) -> Image.Image | None:
        if not self._mapper:
            return None
        rows, columns = Box(*event["box"] or WHOLE).slices(picture.height, picture.width)
        heat = self._mapper.heat(
            np.array(picture)[rows, columns], event["anomalous_sentences"], event["normal_sentences"]
        )
        size = columns.stop - columns.start, rows.stop - rows.start
        scaled = (heat - heat.min()) / max(np.ptp(heat), 1e-9)
        levels = np.asarray(Image.fromarray(scaled.astype(np.float32)).resize(size, Image.Resampling.BICUBIC))
        colours = np.stack([np.interp(levels, _LEVELS, channel) for channel in _HEAT_COLOURS], axis=-1)
        backdrop = picture.convert("L").convert("RGBA")
        backdrop.alpha_composite(Image.fromarray(colours.astype(np.uint8)), (columns.start, rows.start))
        return with_box(backdrop.convert("RGB"), event["box"])

    @cached_property
    def _mapper(self) -> "HeatMapper | None":
        import torch

        from framesift.encoders.clip.heat import HeatMapper

        record = self._store.features(next(iter(self._scores["features"]))).record()
        if not record or record.imported:
            return None
        clip = FeatureRecipe.stored(record.recipe, record.paths, ClipSpec())
        assert isinstance(clip.spec, ClipSpec)
        try:
            with clip.loading() as weights:
                mapper = HeatMapper(clip.spec, weights, torch.device("cpu"))
        except FramesiftError as error:
            note(f"The report has no heat maps: {error}")
            return None
        return mapper if mapper.can_map else None

"""The encoders. Each has a spec, which is plain data, and a network, which alone imports torch."""

from framesift.encoders.clip import ClipSpec
from framesift.encoders.i3d import I3DSpec
from framesift.encoders.spec import EncoderSpec
from framesift.encoders.timesformer import TimesformerSpec
from framesift.settings import Settings


class Encoders(Settings):
    clip: ClipSpec = ClipSpec()
    i3d: I3DSpec = I3DSpec()
    timesformer: TimesformerSpec = TimesformerSpec()

    def spec(self, encoder: str) -> EncoderSpec:
        found: EncoderSpec = getattr(self, encoder)
        return found

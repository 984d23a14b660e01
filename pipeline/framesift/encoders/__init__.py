"""The encoders. Each has a spec, which is plain data, and a network, which alone imports torch."""

from framesift.encoders.spec import EncoderSpec

__all__ = ["EncoderSpec"]

"""Retrieval, and the fusion model."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, StringConstraints

from framesift.settings import AnyPath, Settings

Template = Annotated[str, StringConstraints(pattern=r"\{\}")]


MOTION_DEFAULTS = {"motion_weight": 0.02}  # Abruptness is a better cue than the change between whole pictures.


class TraceSettings(Settings):
    look: Literal["motion", "whole"] | None = None
    """`motion` reads the place that moves, with a threshold for each kind. `whole` reads whole pictures, with one."""
    bank: AnyPath | None = None
    """A CSV or text file of sentences, in place of the built-in bank."""
    bank_size: Annotated[int, Field(ge=2)] | None = None
    """Reduce the bank to this many sentences first."""
    templates: Annotated[tuple[Template, ...], Field(min_length=1)] = (
        "CCTV footage of {}",
        "surveillance video of {}",
        "a still from a security camera showing {}",
    )
    """A sentence's embedding is its mean over these. Both sides name the camera, so its look counts for neither."""
    context: Literal["select", "words", "off"] = "select"
    """The setting selects which sentences count; or its words join each sentence, as in the paper; or is ignored."""
    setting: str | None = None
    """The setting of all the videos, such as `bank`. With `look: whole`, each video's is otherwise inferred."""
    k: Annotated[int, Field(ge=1, le=1024)] = 10
    """Sentences retrieved from each side."""
    aggregation: Literal["mean", "max", "softmax"] = "mean"
    """How their similarities become one."""
    motion_weight: NonNegativeFloat = 0.015
    """What each e-fold of change between snippets adds to a margin. With `look: motion`, 0.02, for abruptness."""
    camera_offset: NonNegativeFloat = 0.02
    """The most that is taken off the margins of a camera whose ordinary view looks alarming."""
    smoothing_seconds: NonNegativeFloat = 1.0
    """The deviation of a Gaussian over time."""
    merge_gap_seconds: NonNegativeFloat = 3.0
    """Dips shorter than this are filled, so that an event does not flicker."""
    bias: float = 0.027
    """The margin that scores 0.5. Each kind's own threshold moves with it, so 0.035 is stricter by 0.008."""
    temperature: PositiveFloat = 0.01
    """score = sigmoid((margin - bias) / temperature)."""
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The score at which a frame is anomalous."""


class FusionSettings(Settings):
    variant: Literal["attention", "concat", "add"] = "attention"
    """How TimeSformer's tokens join the CLIP embedding."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """In the adapters."""
    epochs: Annotated[int, Field(ge=0)] = 10
    """With 0, the model equals CLIP alone."""
    batch_size: Annotated[int, Field(ge=2)] = 256
    """Snippets in a step."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's, at the start of a cosine decay."""
    max_snippets: PositiveInt = 200
    """Longer videos are sampled evenly for training."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The same seed on the same machine gives the same model."""

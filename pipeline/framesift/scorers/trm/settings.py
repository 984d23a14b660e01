"""The model, its training and its scores."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from framesift.settings import Settings

Share = Annotated[float, Field(ge=0, lt=1)]

PIECE_SNIPPETS = 1024  # a long video passes each layer this many at a time, which changes no result

_PAPER: dict[str, Any] = {
    "square_root": False,
    "mixing": 0,
    "neighbours": 0,
    "members": 1,
    "held_out": 0,
    "refinement": True,
    "events": True,
    "top_share": 1 / 16,
    "refinement_scale": 1,
    "standardise": False,
    "input_dropout": 0,
    "dropout": 0.1,
    "pooling": "similarity",
    "epochs": 50,
    "batch_size": 128,
    "learning_rate": 5e-4,
    "smoothing_seconds": 0,
    "merge_gap_seconds": 0,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "ucf-crime": _PAPER
    | {"attention_width": 128, "heads": 1, "kernel": 9, "boundary_window": 5, "alpha": 2, "gamma": 0.6, "beta": 0.2}
    | {"snippet_centre_weight": 10, "event_centre_weight": 5, "video_weight": 0.05, "event_weight": 0.05}
    | {"smoothing": "slide", "smoothing_snippets": 7},
    "xd-violence": _PAPER
    | {"attention_width": 256, "heads": 16, "kernel": 5, "boundary_window": 3, "alpha": 1, "gamma": 0.06, "beta": 0.02}
    | {"snippet_centre_weight": 20, "event_centre_weight": 1, "video_weight": 0.01, "event_weight": 0.05}
    | {"smoothing": "blocks", "smoothing_snippets": 8},
}


class TrmScoring(Settings):
    """What may change after training."""

    smoothing: Literal["gaussian", "slide", "blocks"] = "gaussian"
    """A Gaussian over `smoothing_seconds`; or, over `smoothing_snippets`, the mean ahead or of fixed blocks."""
    smoothing_seconds: NonNegativeFloat = 2.0
    """The Gaussian's deviation. It is in seconds, so that it suits snippets and coarse segments alike."""
    smoothing_snippets: PositiveInt = 7
    """The length of `slide` and `blocks`."""
    edges: Literal["threshold", "segments"] = "threshold"
    """With `segments`, scores are averaged over each segment that the ESM finds, so events take its edges."""
    merge_gap_seconds: NonNegativeFloat = 2.0
    """Dips shorter than this are filled, so that an event does not flicker."""
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The score at which a frame is anomalous."""


class TrmSettings(TrmScoring):
    preset: Literal["default", "ucf-crime", "xd-violence"] = "default"
    """The paper's settings for a data set, in place of the defaults here."""
    refinement: bool = False
    """The temporal refinement module. It spreads a video's label over all its snippets, and so locates worse."""
    refinement_scale: PositiveFloat = 0.1
    """The weight of its attention beside the snippet itself. At 1, it learns the training videos by heart sooner."""
    position_encoding: bool = True
    """Its dynamic position encoding."""
    class_token: bool = True
    """Its class token and the video head. Without it, the video's mean stands in for pooling."""
    events: bool = False
    """The event segmentation module and the event head, which reach the scores only through `refinement`."""
    standardise: bool = True
    """Bring each feature to mean 0 and deviation 1 over the training set."""
    square_root: bool = True
    """Before that, take each value's square root, keeping its sign, so that a few large values do not decide."""
    attention_width: PositiveInt = 128
    """D_h."""
    heads: PositiveInt = 1
    """Attention heads."""
    kernel: PositiveInt = 1
    """Length of the classifiers' causal convolution."""
    neighbours: Annotated[float, Field(ge=0, le=16)] = 0.6
    """The deviation, in snippets, of a Gaussian over the snippet classifier's output. It counts in training too."""
    alpha: PositiveFloat = 2
    """The position encoding's exponent."""
    gamma: float = 0.6
    """Its initial scale."""
    beta: float = 0.2
    """Its initial offset."""
    boundary_window: PositiveInt = 5
    """W, the moving average behind the signal ratio."""
    event_features: Literal["mean", "attention"] = "mean"
    """An event is its snippets' mean, or is weighted by the class token's attention."""
    pooling: Literal["similarity", "top"] = "top"
    """A video's score: snippets weighted by their likeness to the class token, or the mean of the highest."""
    tau: PositiveFloat = 1.0
    """The temperature of `similarity`."""
    top_share: Share = 0.15
    """`top` takes this share of a video's snippets, plus one."""
    snippet_centre_weight: NonNegativeFloat = 40
    """lambda_s. 0 switches that centre loss off."""
    event_centre_weight: NonNegativeFloat = 5
    """lambda_e."""
    video_weight: NonNegativeFloat = 0.05
    """lambda_1."""
    event_weight: NonNegativeFloat = 0.05
    """lambda_2."""
    input_dropout: Share = 0.5
    """Dropout on the features."""
    dropout: Share = 0.1
    """Dropout in the classifiers."""
    mixing: Share = 0.5
    """In training, a video's mean moves up to this share of the way to a normal one's, so that the place tells less."""
    members: Annotated[int, Field(ge=1, le=16)] = 3
    """Models that are trained side by side, and whose scores are averaged."""
    held_out: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """Each member leaves out another such share of the videos, on which each epoch is measured."""
    epochs: PositiveInt | None = None
    """By default 5, or as many as make 250 steps. The last one is kept; none is ever chosen."""
    batch_size: PositiveInt = 64
    """Videos, or crops of videos, in a step."""
    learning_rate: PositiveFloat = 5e-4
    """Adam's, at the start of a cosine decay."""
    max_snippets: PositiveInt = 200
    """Longer videos are sampled evenly for training."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The same seed on the same machine gives the same model."""

    def epochs_for(self, samples: int) -> int:
        return self.epochs or max(5, math.ceil(250 / math.ceil(samples / self.batch_size)))

    @model_validator(mode="wrap")
    @classmethod
    def _apply_preset(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return validate(values)
        settings = validate(PRESETS.get(str(values.get("preset")), {}) | values)
        settings.model_fields_set.intersection_update(values)  # a preset's values are defaults, not the user's
        return settings

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.attention_width % self.heads:
            raise ValueError("heads must divide attention_width")
        return self

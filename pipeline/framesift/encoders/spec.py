"""What every encoder states about itself."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from framesift.settings import AnyPath, SetName, Settings

if TYPE_CHECKING:
    from framesift.encoders.network import Network


class SnippetSpec(Settings):
    snippet_frames: Annotated[int, Field(ge=1, le=256)] = 16
    """Frames in a snippet."""
    fps: Annotated[float, Field(gt=0, le=240)] | None = None
    """Drop or repeat frames to reach this rate before cutting snippets. By default each video keeps its own."""
    decoder: Literal["pyav", "decord"] = "pyav"
    """`decord` (an extra) reproduces features that others made with it."""


class EncoderSpec(Settings):
    """The base of every encoder. A subclass's fields are its settings, and part of its features' recipe."""

    notice: ClassVar[str | None] = None  # It is shown whenever a job chooses the encoder.
    focuses: ClassVar[bool] = False  # It is shown only the place that moves.

    name: SetName | None = None
    """The feature set's name. By default, the encoder's."""
    weights: AnyPath | None = None
    """A local or s3:// path, in place of the download."""
    batch_size: PositiveInt | None = None
    """By default, fitted to the device. It halves by itself when memory runs out."""
    crops: Literal[1, 5, 10] = 1
    """Views of each snippet: the centre; with the four corners; with their mirrors."""

    def recipe(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"name", "weights", "batch_size"})

    def snippets(self, given: SnippetSpec) -> SnippetSpec:
        """How its snippets are cut, given the job's settings."""
        return given

    def network_key(self) -> object:
        """Encoders with equal keys and weights share one network on a worker. With None, it has its own."""
        return None

    def source(self) -> dict[str, Any]:
        """The settings that the user gave which choose other published weights."""
        return {}

    def origin(self) -> str:
        """Where a person can get the published weights."""
        return "the encoder's authors"

    def picks(self, snippet_frames: int) -> tuple[int, ...]:
        """The frames that it sees, rising, and counted from the snippet's first."""
        return (snippet_frames // 2,)

    def download(self) -> Path | None:
        """The published weights, checked against their hash. None if the encoder has no weights."""
        return None

    @abstractmethod
    def load(self, weights: Any) -> "Network":
        """`weights` is the path that the user or `download` gave."""

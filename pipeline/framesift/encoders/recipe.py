"""An encoder with everything settled that decides its features."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from framesift.encoders import weights
from framesift.encoders.spec import EncoderSpec, SnippetSpec
from framesift.errors import FramesiftError, UsageError

if TYPE_CHECKING:
    import torch

    from framesift.encoders.network import Network


@dataclass(frozen=True)
class FeatureRecipe:
    encoder: str
    spec: EncoderSpec
    snippets: SnippetSpec
    weights_sha256: str | None
    thinned: bool = False  # It has one picture in two seconds, which the default detector and search can do with.

    @classmethod
    def settle(cls, encoder: str, spec: EncoderSpec, snippets: SnippetSpec, stored: dict[str, Any]) -> Self:
        """What the user set, then what `stored` says (a recipe, and a path to `weights`), then the defaults."""
        known = stored.get("weights_sha256")
        if "weights" in spec.explicit() or any(stored.get(key) != value for key, value in spec.source().items()):
            known, stored = None, stored | {"weights": None}
        spec, snippets = spec.over(stored), spec.snippets(snippets.over(stored))
        return cls(encoder, spec, snippets, known or _hash(_find_weights(encoder, spec)))

    @classmethod
    def stored(cls, recipe: dict[str, Any], paths: dict[str, str], given: EncoderSpec) -> Self:
        """A recipe as it was recorded. Of the user's settings, only those that change no value apply."""
        harmless = {key: value for key, value in given.explicit().items() if key not in given.recipe()}
        spec = given.parse(harmless).over(recipe | paths)
        return cls(recipe["encoder"], spec, SnippetSpec().over(recipe), recipe["weights_sha256"], "thinned" in recipe)

    @property
    def holds(self) -> bool:
        """Whether a picture that has not changed may keep its embedding. Only the default detector's sets allow it."""
        return self.thinned or self.spec.focuses

    def thin(self) -> Self:
        return replace(self, snippets=SnippetSpec(snippet_frames=20, fps=10), thinned=True)

    def values(self) -> dict[str, Any]:
        own = self.snippets.model_dump(mode="json") | self.spec.recipe()
        return {"encoder": self.encoder, **own, "weights_sha256": self.weights_sha256} | (
            {"thinned": True} if self.thinned else {}
        )

    def paths(self) -> dict[str, str]:
        return {"weights": self.spec.weights} if self.spec.weights else {}

    def weights(self) -> Path | None:
        path = _find_weights(self.encoder, self.spec)
        if _hash(path) != self.weights_sha256:
            raise UsageError(
                f"{path} are not the weights in the recipe (sha256 {self.weights_sha256!s:.12}); "
                f"point to those with --set {self.encoder}.weights=PATH"
            )
        return path

    def network(self, device: "torch.device", full_precision: bool = False) -> "Network":
        with self.loading() as path:
            return self.spec.load(path).placed(device, full_precision)

    def prove_loadable(self) -> None:
        """Nothing may be discarded for weights that turn out not to load."""
        with self.loading() as path:
            self.spec.load(path)

    @contextmanager
    def loading(self) -> Iterator[Any]:
        """The weights' path, for a block whose errors become one line."""
        path = self.weights()
        try:
            yield path
        except FramesiftError:
            raise
        except Exception as error:  # Each library has its own errors for a wrong file.
            cause = str(error).strip().partition("\n")[0][:200]
            what = f"{path} cannot be loaded as {self.encoder} weights" if path else f"{self.encoder} cannot be loaded"
            raise UsageError(f"{what}: {cause}") from error


def _hash(path: Path | None) -> str | None:
    return weights.sha256(path) if path else None


def _find_weights(encoder: str, spec: EncoderSpec) -> Path | None:
    try:
        return weights.from_path(spec.weights) if spec.weights else spec.download()
    except OSError as error:
        cause = f"{spec.weights} does not exist" if spec.weights else f"the download failed ({error})"
        raise FramesiftError(
            f"no {encoder} weights: {cause}. Get them from {spec.origin()} and pass --set {encoder}.weights=PATH"
        ) from error

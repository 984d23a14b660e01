"""CLIP, through open_clip: one frame of each snippet."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from framesift.encoders import weights
from framesift.encoders.spec import EncoderSpec
from framesift.errors import FramesiftError, UsageError

if TYPE_CHECKING:
    from framesift.encoders.network import Network

_DEFAULT_REPOSITORY = "timm/vit_base_patch16_clip_224.openai"
_CONFIG = "open_clip_config.json"
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")


class ClipSpec(EncoderSpec):
    model: str = "ViT-B-16-quickgelu"
    """An open_clip model name, or a hub repository such as `timm/vit_base_patch32_clip_224.openai`."""
    pretrained: str | None = "openai"
    """open_clip's tag for the weights of a model name. A repository needs none."""
    frame: Literal["first", "middle", "last"] = "middle"
    """The frame of each snippet that is encoded."""
    fit: Literal["whole", "crop"] = "whole"
    """Squeeze the whole frame into the model's square, or crop. A centre crop hides 44% of a 16:9 picture."""

    @model_validator(mode="before")
    @classmethod
    def _several_crops_need_cropping(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("crops", 1) != 1:
            if values.get("fit") == "whole":
                raise ValueError("fit=whole has only one view; leave it out, or set crops=1")
            return {"fit": "crop"} | values
        return values

    @property
    def is_repository(self) -> bool:
        return "/" in self.model

    def over(self, base: dict[str, Any]) -> Self:
        if self.is_repository and base.get("model") != self.model:  # The tag belongs to the other model.
            base = {key: value for key, value in base.items() if key != "pretrained"}
        return super().over(base)

    def recipe(self) -> dict[str, Any]:
        untagged = self.is_repository and "pretrained" not in self.model_fields_set
        return super().recipe() | ({"pretrained": None} if untagged else {})

    def network_key(self) -> object:
        return "clip", self.model, self.pretrained, self.fit, self.crops

    def source(self) -> dict[str, Any]:
        return {key: value for key, value in self.explicit().items() if key in ("model", "pretrained")}

    def origin(self) -> str:
        return f"https://huggingface.co/{self.repository()}"

    def repository(self) -> str:
        if self.is_repository:
            return self.model.removeprefix("hf-hub:")
        if (self.model, self.pretrained) == (ClipSpec().model, ClipSpec().pretrained):
            return _DEFAULT_REPOSITORY  # known without open_clip, which takes seconds to import
        import open_clip

        if repository := open_clip.get_pretrained_cfg(self.model, self.pretrained or "").get("hf_hub"):
            return "/".join(repository.split("/")[:2])
        tags = (
            ", ".join(open_clip.list_pretrained_tags_by_model(self.model))
            if self.model in open_clip.list_models()
            else ""
        )
        hint = f"set clip.pretrained to one of {tags}" if tags else "open_clip.list_pretrained() shows what there is"
        raise UsageError(f"open_clip has no weights '{self.pretrained}' for '{self.model}'; {hint}")

    def picks(self, snippet_frames: int) -> tuple[int, ...]:
        return ({"first": 0, "middle": snippet_frames // 2, "last": snippet_frames - 1}[self.frame],)

    def download(self) -> Path:
        return weights.from_hub(self.repository(), "open_clip_model.safetensors", "open_clip_pytorch_model.bin")

    def description_folder(self, weights_file: Path) -> Path:
        """Where a repository's configuration and tokenizer are: beside the user's weights, or in the hub's cache."""
        if self.weights and (weights_file.parent / _CONFIG).exists():
            return weights_file.parent
        try:
            config = weights.from_hub(self.repository(), _CONFIG)
            if "hf_tokenizer_name" in json.loads(config.read_bytes())["model_cfg"].get("text_cfg", {}):
                for name in _TOKENIZER_FILES:
                    weights.from_hub(self.repository(), name, beside=config)
        except OSError as error:
            raise FramesiftError(
                f"no {_CONFIG} or tokenizer for {self.model}: {error}. "
                f"Copy all of {self.origin()} to a folder, and pass --set clip.weights=FOLDER/{weights_file.name}"
            ) from error
        return config.parent

    def load(self, weights: Path) -> "Network":
        from framesift.encoders.clip.network import ClipNetwork

        return ClipNetwork(self, weights)

"""CLIP, through open_clip: one frame of each snippet."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import model_validator

from framesift.encoders import weights
from framesift.encoders.spec import EncoderSpec
from framesift.errors import UsageError

if TYPE_CHECKING:
    from framesift.encoders.network import Network

_DEFAULT_REPOSITORY = "timm/vit_base_patch16_clip_224.openai"


class ClipSpec(EncoderSpec):
    model: str = "ViT-B-16-quickgelu"
    """An open_clip model name, or a hub repository such as `timm/vit_base_patch32_clip_224.openai`."""
    pretrained: str = "openai"
    """open_clip's tag for the weights of a model name."""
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

        if repository := open_clip.get_pretrained_cfg(self.model, self.pretrained).get("hf_hub"):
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

    def load(self, weights: Path) -> "Network":
        from framesift.encoders.clip.network import ClipNetwork

        return ClipNetwork(self, weights)

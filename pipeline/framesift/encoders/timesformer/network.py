"""transformers' TimeSformer, with fused attention."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import TimesformerModel
from transformers.utils import logging

from framesift.encoders.network import Geometry, Network
from framesift.encoders.onednn import use_bfloat16_linears
from framesift.encoders.timesformer import FRAMES
from framesift.errors import UsageError


class TimesformerNetwork(Network):
    cpu_batch = 1

    def __init__(self, crops: int, weights: Path) -> None:
        logging.set_verbosity_error()  # the classifier in the checkpoint is left out on purpose
        logging.disable_progress_bar()
        if not weights.is_dir():
            raise UsageError(f"{weights} is a file; timesformer.weights must be the folder that holds config.json")
        loaded: Any = TimesformerModel.from_pretrained(weights, output_loading_info=True, local_files_only=True)
        model, report = loaded
        if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers
            raise UsageError(f"{weights} lacks {len(missing)} of TimeSformer's tensors, such as {missing[0]}")
        if model.config.num_frames != FRAMES:
            raise UsageError(f"{weights} is a TimeSformer for {model.config.num_frames} frames, not {FRAMES}")
        size = model.config.image_size
        short_side = size if crops == 1 else size * 256 // 224
        # It was trained on these values. The defaults of the library's image processor are others.
        super().__init__(Geometry(size, short_side, crops, "bilinear"), mean=[0.45] * 3, std=[0.225] * 3)
        self.model = model
        for layer in model.encoder.layer:
            layer.attention.attention = _FusedAttention(layer.attention.attention)

    def use_bfloat16(self) -> bool:
        use_bfloat16_linears(self.model.encoder)
        return True

    def forward(self, batch: Tensor) -> dict[str, Tensor]:
        hidden = self.model(pixel_values=batch).last_hidden_state
        by_patch_and_frame = hidden[:, 1:].unflatten(1, (-1, FRAMES))
        return {"embedding": hidden[:, 0], "tokens": by_patch_and_frame.mean(dim=1)}


class _FusedAttention(nn.Module):
    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.qkv, self.heads = plain.qkv, plain.num_heads

    def forward(self, tokens: Tensor, output_attentions: bool = False) -> tuple[Tensor]:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return (nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2),)

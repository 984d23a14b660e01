"""CLIP's two towers."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import open_clip
import torch
from open_clip.transformer import QuickGELU, ResidualAttentionBlock, VisionTransformer
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from framesift.arrays import Floats
from framesift.encoders.clip import ClipSpec
from framesift.encoders.network import Geometry, Network
from framesift.encoders.onednn import prefer_onednn


def stock_model(spec: ClipSpec, weights: Path) -> Any:
    """open_clip's own model, set up as its weights were trained."""
    published = {} if spec.is_repository else open_clip.get_pretrained_cfg(spec.model, spec.pretrained)
    logging.disable(logging.WARNING)  # it warns of random weights, which the checkpoint replaces
    try:
        with no_init_weights():  # drawing them takes seconds
            model = open_clip.create_model(
                _open_clip_name(spec),
                load_weights=False,
                pretrained_text=False,
                force_quick_gelu=published.get("quick_gelu", False),  # OpenAI's weights were trained with QuickGELU.
                force_preprocess_cfg={
                    key: published[key] for key in ("mean", "std", "interpolation") if key in published
                },
            )
    finally:
        logging.disable(logging.NOTSET)
    open_clip.load_checkpoint(model, str(weights), strict=True)
    return model.eval().requires_grad_(False)


def _open_clip_name(spec: ClipSpec) -> str:
    return f"hf-hub:{spec.repository()}" if spec.is_repository else spec.model


class ClipNetwork(Network):
    cpu_batch = 8
    gpu_megabytes_per_input = 12

    def __init__(self, spec: ClipSpec, weights: Path) -> None:
        visual = stock_model(spec, weights).visual
        trained = visual.preprocess_cfg
        size = trained["size"] if isinstance(trained["size"], int) else trained["size"][0]
        short_side = None if spec.fit == "whole" else size if spec.crops == 1 else size * 256 // 224
        super().__init__(
            Geometry(size, short_side, spec.crops, trained["interpolation"]), trained["mean"], trained["std"]
        )
        self.visual = visual
        if isinstance(visual, VisionTransformer) and type(visual.transformer.resblocks[0]) is ResidualAttentionBlock:
            blocks = visual.transformer.resblocks
            for block in blocks:
                _fold_quick_gelu(block.mlp)
            if visual.pool_type == "tok" and visual.attn_pool is None:
                blocks[-1] = _ClassTokenOnly(blocks[-1])

    def forward(self, batch: Tensor) -> dict[str, Tensor]:
        output = self.visual(batch[:, 0])
        return {"embedding": output[0] if isinstance(output, tuple) else output}


def _fold_quick_gelu(mlp: Any) -> None:
    """x * sigmoid(1.702 x) is silu(1.702 x) / 1.702: one pass over the widest tensor instead of three."""
    if isinstance(mlp.gelu, QuickGELU):
        mlp.c_fc.weight *= 1.702
        mlp.c_fc.bias *= 1.702
        mlp.c_proj.weight /= 1.702
        mlp.gelu = nn.SiLU(inplace=True)


class _ClassTokenOnly(nn.Module):
    """The last block, computing only the token that is kept."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor, attn_mask: None = None) -> Any:
        block, normed = self.block, self.block.ln_1(tokens)
        kept = tokens[:, :1] + block.ls_1(block.attention(normed[:, :1], normed, normed))
        return kept + block.ls_2(block.mlp(block.ln_2(kept)))


class TextTower:
    def __init__(self, spec: ClipSpec, weights: Path, device: torch.device) -> None:
        self._model, self._device = stock_model(spec, weights).to(device), device
        self._tokenize = open_clip.get_tokenizer(_open_clip_name(spec))

    @torch.inference_mode()
    def embed(self, sentences: Sequence[str]) -> Floats:
        """A unit vector for each."""
        tokens = self._tokenize(list(sentences)).to(self._device)
        shortest_first = tokens.count_nonzero(dim=1).argsort(stable=True)
        with prefer_onednn(self._device):
            vectors = torch.cat([self._encode(tokens[batch]) for batch in shortest_first.split(128)])
        return nn.functional.normalize(vectors, dim=-1)[shortest_first.argsort()].cpu().numpy()

    def _encode(self, tokens: Tensor) -> Any:
        model = self._model
        if type(model) is not open_clip.CLIP or model.attn_mask is None or model.text_pool_type != "argmax":
            return model.encode_text(tokens)
        # The tower is causal and reads out at the end mark, so the padding after it can be cut exactly.
        length = int(tokens.argmax(dim=-1).max()) + 1
        short = {
            "positional_embedding": model.positional_embedding[:length],
            "attn_mask": model.attn_mask[:length, :length],
        }
        output = torch.func.functional_call(model, short, (None, tokens[:, :length]))
        return output["text_features"] if isinstance(output, dict) else output[1]

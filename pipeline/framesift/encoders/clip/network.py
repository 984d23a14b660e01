"""CLIP's two towers."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import open_clip
import torch
from open_clip.transformer import ResidualAttentionBlock, VisionTransformer
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from framesift.arrays import Floats
from framesift.encoders.clip import ClipSpec
from framesift.encoders.clip.blocks import Block
from framesift.encoders.network import Geometry, Network
from framesift.encoders.onednn import prefer_onednn
from framesift.encoders.recipe import FeatureRecipe


def stock_model(spec: ClipSpec, weights: Path) -> Any:
    """open_clip's own model, set up as its weights were trained."""
    published = {} if spec.is_repository else open_clip.get_pretrained_cfg(spec.model, spec.pretrained)
    logging.disable(logging.WARNING)  # it warns of random weights, which the checkpoint replaces
    try:
        with no_init_weights():  # drawing them takes seconds
            model = open_clip.create_model(
                _open_clip_name(spec, weights),
                load_weights=False,
                pretrained_text=False,
                force_quick_gelu=published.get("quick_gelu", False),  # OpenAI's weights were trained with QuickGELU.
                force_preprocess_cfg={
                    key: published[key] for key in ("mean", "std", "interpolation") if key in published
                },
            )
    finally:
        logging.disable(logging.NOTSET)
    # The file's tensors are mapped and not copied, so the tower that is not used is never read.
    model.load_state_dict = partial(model.load_state_dict, assign=True)
    open_clip.load_checkpoint(model, str(weights), strict=True)
    del model.load_state_dict
    return model.float().eval().requires_grad_(False)


def _open_clip_name(spec: ClipSpec, weights: Path) -> str:
    """A folder and not `hf-hub:`, under which open_clip would ask the hub again at every start."""
    return f"local-dir:{spec.description_folder(weights)}" if spec.is_repository else spec.model


class ClipNetwork(Network):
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
            *earlier, last = visual.transformer.resblocks
            reads_class_token = visual.pool_type == "tok" and visual.attn_pool is None
            visual.transformer.resblocks = nn.ModuleList(
                [*(Block(each, class_token_only=False) for each in earlier), Block(last, reads_class_token)]
            )

    def use_bfloat16(self) -> bool:
        blocks = [each for each in self.visual.modules() if isinstance(each, Block)]
        for block in blocks:
            block.use_bfloat16()
        return bool(blocks)

    def forward(self, batch: Tensor) -> dict[str, Tensor]:
        output = self.visual(batch[:, 0])
        return {"embedding": output[0] if isinstance(output, tuple) else output}


class TextTower:
    def __init__(self, spec: ClipSpec, weights: Path, device: torch.device) -> None:
        self._model, self._device = stock_model(spec, weights).to(device), device
        self._tokenize = open_clip.get_tokenizer(_open_clip_name(spec, weights))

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


def text_tower(clip: FeatureRecipe, device: str) -> TextTower:
    assert isinstance(clip.spec, ClipSpec)
    with clip.loading() as weights:
        return TextTower(clip.spec, weights, torch.device(device))

"""Where in a picture CLIP sees what a sentence says."""

from collections.abc import Sequence

import torch
from open_clip.transformer import VisionTransformer
from torch.nn import functional

from framesift.arrays import Floats, Pixels
from framesift.encoders.clip.network import TextTower
from framesift.encoders.network import Geometry


class HeatMapper(TextTower):
    @property
    def can_map(self) -> bool:
        visual = self._model.visual
        return isinstance(visual, VisionTransformer) and visual.attn_pool is None and visual.proj is not None

    @torch.inference_mode()
    def heat(self, picture: Pixels, like: Sequence[str], unlike: Sequence[str]) -> Floats:
        """For each patch, how much more it is like the first sentences than the second.

        The last block is trained to gather everything in the class token. With each patch attending only to those
        like it, and without the residual stream, its outputs stay local (ClearCLIP, arXiv 2407.12442).
        """
        visual, trained = self._model.visual, self._model.visual.preprocess_cfg
        mean, deviation = (torch.tensor(trained[key]).view(3, 1, 1) for key in ("mean", "std"))
        square = Geometry(visual.image_size[0], None, 1, trained["interpolation"])
        tokens = visual._embeds((square.views(torch.tensor(picture).permute(2, 0, 1)) / 255 - mean) / deviation)
        *earlier, last = visual.transformer.resblocks
        for block in earlier:
            tokens = block(tokens)
        projected = functional.linear(last.ln_1(tokens), last.attn.in_proj_weight, last.attn.in_proj_bias)
        query, _, value = projected.unflatten(-1, (3, last.attn.num_heads, -1)).permute(2, 0, 3, 1, 4)
        local = last.attn.out_proj(
            functional.scaled_dot_product_attention(query, query, value).transpose(1, 2).flatten(2)
        )
        patches = functional.normalize(visual.ln_post(local[0, 1:]) @ visual.proj, dim=-1).numpy()
        contrast: Floats = patches @ (self.embed(like).mean(axis=0) - self.embed(unlike).mean(axis=0))
        return contrast.reshape(visual.grid_size)

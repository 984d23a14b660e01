"""Faster forms of open_clip's transformer blocks, with the same outputs."""

from typing import Any

from open_clip.transformer import QuickGELU
from torch import Tensor, nn
from torch.nn import functional

from framesift.encoders.onednn import BFloat16Linear, use_bfloat16_linears

_QUICK_GELU_SLOPE = 1.702


class Block(nn.Module):
    """With `class_token_only`, it computes just the token that the last block has to give."""

    def __init__(self, stock: Any, class_token_only: bool) -> None:
        super().__init__()
        self.kept = slice(1 if class_token_only else None)
        self.heads = stock.attn.num_heads
        self.norm_1, self.norm_2, self.scale_1, self.scale_2 = stock.ln_1, stock.ln_2, stock.ls_1, stock.ls_2
        self.qkv = nn.Linear(1, 1)
        self.qkv.weight, self.qkv.bias = stock.attn.in_proj_weight, stock.attn.in_proj_bias
        self.mix = stock.attn.out_proj
        self.widen, self.activation, self.narrow = stock.mlp
        if isinstance(self.activation, QuickGELU):
            # x * sigmoid(1.702 x) equals silu(1.702 x) / 1.702, which takes one pass over the tensor and not three.
            self.widen.weight *= _QUICK_GELU_SLOPE
            self.widen.bias *= _QUICK_GELU_SLOPE
            self.narrow.weight /= _QUICK_GELU_SLOPE
            self.activation = nn.SiLU(inplace=True)

    def use_bfloat16(self) -> None:
        if isinstance(self.activation, nn.SiLU):
            self.widen, self.activation = BFloat16Linear(self.widen.weight, self.widen.bias, silu=True), nn.Identity()
        use_bfloat16_linears(self)

    def forward(self, tokens: Tensor, attn_mask: None = None) -> Any:
        query, key, value = self.qkv(self.norm_1(tokens)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query[:, :, self.kept], key, value)
        tokens = tokens[:, self.kept] + self.scale_1(self.mix(attended.transpose(1, 2).flatten(2)))
        return tokens.add_(self.scale_2(self.narrow(self.activation(self.widen(self.norm_2(tokens))))))

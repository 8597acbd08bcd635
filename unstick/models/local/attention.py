"""Attention for a packed row on a CPU, which skips the blocks that its mask hides."""

from functools import lru_cache, partial
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from unstick.models.local.packing import can_pack

QUERIES_A_BLOCK = 64


def use_blockwise_attention(network: Any, dtype: torch.dtype) -> None:
    """Put it in place of transformers' `sdpa`, whose results it gives."""
    config = network.config.get_text_config(decoder=True)
    if can_pack(network) and config._attn_implementation == "sdpa":
        name = f"blockwise_{dtype.itemsize}"
        transformers.AttentionInterface.register(name, partial(_attend, dtype))
        config._attn_implementation = name


def _attend(
    dtype: torch.dtype,
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor,
    scaling: float | None = None,
    **more: Any,
) -> tuple[Tensor, None]:
    if attention_mask.shape[1] > 1 or more.get("position_bias") is not None:
        return sdpa_attention_forward(
            module, query, key, value, attention_mask, scaling=scaling, **more
        )
    # Heads that share their keys go side by side as queries, so no key is repeated.
    query = (query[0] * (scaling or query.shape[-1] ** -0.5)).unflatten(0, (key.shape[1], -1))
    key, value = centred(key[0]).to(dtype), value[0].to(dtype)
    outputs = query.new_empty(query.shape[2], *query.shape[:2], value.shape[-1])
    for rows, columns, mask in _blocks(attention_mask):
        own = query[:, :, rows].to(dtype, memory_format=torch.contiguous_format)
        mixed = attend(own, key.index_select(1, columns), value.index_select(1, columns), mask)
        outputs[rows] = mixed.permute(2, 0, 1, 3)
    return outputs.flatten(1, 2)[None], None


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Unscaled attention, in half the time that torch's fused one takes on a CPU.

    Keys and values are (head, token, size). Queries have one more dimension after the head.
    """
    scores = torch.bmm(query.flatten(1, 2), key.mT).float().unflatten(1, query.shape[1:3])
    weights = scores.add_(bias).softmax(dim=-1).to(value.dtype)
    return torch.bmm(weights.flatten(1, 2), value).view(*query.shape[:3], -1)


def centred(key: Tensor) -> Tensor:
    """Softmax ignores a shift of the keys, and the smaller scores lose less to rounding."""
    return key - key.mean(dim=-2, keepdim=True)


# Every layer of a kind gets the same mask.
@lru_cache(2)
def _blocks(mask: Tensor) -> list[tuple[slice, Tensor, Tensor]]:
    """Some queries at a time, the keys that any of them sees, and their part of the mask."""
    blocks = []
    for start in range(0, mask.shape[2], QUERIES_A_BLOCK):
        own = mask[0, 0, rows := slice(start, start + QUERIES_A_BLOCK)]
        columns = (own.amax(dim=0) > torch.finfo(mask.dtype).min).nonzero()[:, 0]
        blocks.append((rows, columns, own[:, columns]))
    return blocks

"""A forward pass for the T5 family that does only the work that scoring needs."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from unstick.programs.models.local.reader import Item, Reading, batches, tokens_a_batch

ARCHITECTURES = {"t5"}

# The decoder reads all its weights for a token or two an item, so it takes larger batches.
ENCODER_BATCHES_A_DECODER_BATCH = 8
HIDDEN = -1e9


def read_t5(network: Any, items: Sequence[Item]) -> Iterator[dict[int, Reading]]:
    lengths = [len(item.prompt) for item in items]
    shortest_first = sorted(range(len(items)), key=lengths.__getitem__)
    limit = tokens_a_batch(network)
    for group in batches(shortest_first, lengths, limit * ENCODER_BATCHES_A_DECODER_BATCH):
        encoded = [
            states
            for batch in batches(group, lengths, limit)
            for states in _encode(network.encoder, [items[position].prompt for position in batch])
        ]
        states = _decode(network, encoded, [items[position] for position in group])
        yield {
            position: Reading(items[position].tree.logits(nodes, network.lm_head), nodes[0])
            for position, nodes in zip(group, states, strict=True)
        }


def _encode(encoder: Any, prompts: list[list[int]]) -> list[Tensor]:
    tokens, padding = _pad([torch.tensor(prompt, device=encoder.device) for prompt in prompts])
    width = tokens.shape[1]
    bias = encoder.block[0].layer[0].SelfAttention.compute_bias(width, width)
    bias = (bias.contiguous() + padding[:, None, None, :].to(bias.dtype)).flatten(0, 1)
    # The running sum stays in fp32: T5's grows so large that bf16 would round the updates away.
    hidden = encoder.embed_tokens(tokens).float()
    for block in encoder.block:
        hidden += _attend_to_self(block.layer[0], hidden, bias)
        hidden += _feed_forward(block.layer[1], hidden)
    hidden = _norm(encoder.final_layer_norm, hidden)
    return [states[: len(prompt)] for states, prompt in zip(hidden, prompts, strict=True)]


def _decode(network: Any, encoded: list[Tensor], items: list[Item]) -> Tensor:
    decoder, device = network.decoder, network.device
    memory, padding = _pad(encoded)
    start = network.generation_config.decoder_start_token_id
    tokens, _ = _pad([torch.tensor([start, *item.tree.tokens], device=device) for item in items])
    bias = _tree_bias(decoder, items, tokens.shape[1])
    hidden = decoder.embed_tokens(tokens).float()
    for block in decoder.block:
        hidden += _attend_to_self(block.layer[0], hidden, bias)
        hidden += _attend_to_memory(block.layer[1], hidden, memory, padding)
        hidden += _feed_forward(block.layer[2], hidden)
    scale = network.config.d_model**-0.5 if network.config.scale_decoder_outputs else 1.0
    return _norm(decoder.final_layer_norm, hidden).float() * float(scale)


def _tree_bias(decoder: Any, items: list[Item], width: int) -> Tensor:
    """Each node of an answer tree attends to its own path, as if that were the whole output."""
    by_depth = decoder.block[0].layer[0].SelfAttention.compute_bias(width, width)[0]
    bias: Tensor = by_depth.new_full((len(items), *by_depth.shape), HIDDEN)
    for row, item in enumerate(items):
        depths, nodes = item.tree.depths, len(item.tree.nodes)
        own = by_depth[:, depths[:, None], depths[None, :]]
        bias[row, :, :nodes, :nodes] = own.masked_fill(~item.tree.sees.to(own.device), HIDDEN)
    return bias.flatten(0, 1)


def _pad(rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The rows as one tensor, and the attention bias that hides the filling."""
    visible = [torch.zeros(len(row), device=row.device) for row in rows]
    return pad_sequence(rows, True), pad_sequence(visible, True, HIDDEN)


def _norm(norm: Any, hidden: Tensor) -> Tensor:
    weight = norm.weight
    mean_square = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square() / len(weight)
    scaled = hidden * torch.rsqrt(mean_square + norm.variance_epsilon)
    return scaled.mul_(weight.float()).to(weight.dtype)


def _attend_to_self(layer: Any, hidden: Tensor, bias: Tensor) -> Tensor:
    attention, normed = layer.SelfAttention, _norm(layer.layer_norm, hidden)
    rows, width, _ = hidden.shape
    query, key, value = (
        project(normed).view(rows, width, attention.n_heads, -1).transpose(1, 2).flatten(0, 1)
        for project in (attention.q, attention.k, attention.v)
    )
    weights = torch.bmm(query, key.mT).add_(bias).softmax(dim=-1)
    mixed = torch.bmm(weights, value).unflatten(0, (rows, -1)).transpose(1, 2).flatten(2)
    return functional.linear(mixed, attention.o.weight)


def _attend_to_memory(layer: Any, hidden: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
    """Cross-attention with the key and value projections moved to the side of the few queries.

    That gives the same result as projecting every token of the prompt, for far less work.
    """
    attention = layer.EncDecAttention
    heads, size = attention.n_heads, hidden.shape[-1]
    query = attention.q(_norm(layer.layer_norm, hidden)).unflatten(-1, (heads, -1))
    query = torch.einsum("bnhk,hkd->bnhd", query, attention.k.weight.view(heads, -1, size))
    scores = torch.bmm(query.flatten(1, 2), memory.mT) + padding[:, None, :]
    mixed = torch.bmm(scores.softmax(dim=-1).to(memory.dtype), memory).unflatten(1, (-1, heads))
    value = torch.einsum("bnhd,hkd->bnhk", mixed, attention.v.weight.view(heads, -1, size))
    return functional.linear(value.flatten(2), attention.o.weight)


def _feed_forward(layer: Any, hidden: Tensor) -> Tensor:
    dense, normed = layer.DenseReluDense, _norm(layer.layer_norm, hidden)
    if hasattr(dense, "wi"):
        inner = dense.act(dense.wi(normed))
    else:
        # The exact GELU is several times faster than T5's tanh form, and the same within bf16.
        rounded_gelu = normed.dtype == torch.bfloat16 and "GELU" in type(dense.act).__name__
        activate = functional.gelu if rounded_gelu else dense.act
        inner = activate(dense.wi_0(normed)).mul_(dense.wi_1(normed))
    return functional.linear(inner, dense.wo.weight)

"""A forward pass for the T5 family that does only the work that scoring needs."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from unstick.models.local.arithmetic import HIDDEN, Arithmetic, attend, norm
from unstick.models.local.hardware import batches
from unstick.models.local.scoring import ForwardOutput, Outputs, Prompts
from unstick.models.local.tree import AnswerTree

# The decoder reads all its weights for a token or two a prompt, so it takes larger batches.
ENCODER_BATCHES_A_DECODER_BATCH = 12


def t5_forward(network: Any, prompts: Prompts, arithmetic: Arithmetic, limit: int) -> Outputs:
    """Encode the prompts in batches of like length, and decode each one's answer tree."""
    lengths = [len(prompt.ids) for prompt in prompts]
    for group in batches(lengths, limit * ENCODER_BATCHES_A_DECODER_BATCH):
        encoded: list[Tensor] = []
        for batch in batches(lengths, limit, only=group):
            encoded += _encode(network.encoder, [prompts[at].ids for at in batch], arithmetic)
        states = _decode(network, encoded, [prompts[at].tree for at in group], arithmetic)
        yield {
            at: ForwardOutput(prompts[at].tree.logits(nodes, network.lm_head), nodes[0])
            for at, nodes in zip(group, states, strict=True)
        }


def _encode(encoder: Any, prompts: list[list[int]], arithmetic: Arithmetic) -> list[Tensor]:
    tokens, padding = _pad([torch.tensor(prompt, device=encoder.device) for prompt in prompts])
    width = tokens.shape[1]
    bias = encoder.block[0].layer[0].SelfAttention.compute_bias(width, width)
    bias = bias.contiguous() + padding[:, None, None, :]
    # The running sum stays in fp32: T5's grows so large that bf16 would round the updates away.
    hidden = encoder.embed_tokens(tokens).float()
    for block in encoder.block:
        hidden += _attend_to_self(block.layer[0], hidden, bias, arithmetic)
        hidden += _feed_forward(block.layer[1], hidden, arithmetic, encoder.config)
    hidden = norm(encoder.final_layer_norm, hidden).to(arithmetic.dtype)
    return [states[: len(prompt)] for states, prompt in zip(hidden, prompts, strict=True)]


def _decode(
    network: Any, encoded: list[Tensor], trees: list[AnswerTree], arithmetic: Arithmetic
) -> Tensor:
    decoder, device = network.decoder, network.device
    memory, padding = _pad(encoded)
    start = network.generation_config.decoder_start_token_id
    tokens = pad_sequence([torch.tensor([start, *tree.tokens]) for tree in trees], True).to(device)
    bias = _tree_bias(decoder, trees, tokens.shape[1])
    hidden = decoder.embed_tokens(tokens).float()
    for block in decoder.block:
        hidden += _attend_to_self(block.layer[0], hidden, bias, arithmetic)
        hidden += _attend_to_memory(block.layer[1], hidden, memory, padding, arithmetic)
        hidden += _feed_forward(block.layer[2], hidden, arithmetic, decoder.config)
    scale = network.config.d_model**-0.5 if network.config.scale_decoder_outputs else 1.0
    return norm(decoder.final_layer_norm, hidden) * float(scale)


def _tree_bias(decoder: Any, trees: list[AnswerTree], width: int) -> Tensor:
    """Each node of an answer tree attends to its own path, as if that were the whole output."""
    by_depth = decoder.block[0].layer[0].SelfAttention.compute_bias(width, width)[0].float()
    bias: Tensor = by_depth.new_full((len(trees), *by_depth.shape), HIDDEN)
    for row, tree in enumerate(trees):
        depths, nodes = tree.depths, len(tree.nodes)
        own = by_depth[:, depths[:, None], depths[None, :]]
        bias[row, :, :nodes, :nodes] = own.masked_fill(~tree.sees.to(own.device), HIDDEN)
    return bias


def _pad(rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The rows as one tensor, and the attention bias that hides the filling."""
    visible = [torch.zeros(len(row), device=row.device) for row in rows]
    return pad_sequence(rows, True), pad_sequence(visible, True, HIDDEN)


def _attend_to_self(layer: Any, hidden: Tensor, bias: Tensor, arithmetic: Arithmetic) -> Tensor:
    attention = layer.SelfAttention
    joined = arithmetic.project_normed(
        norm(layer.layer_norm, hidden), attention.q, attention.k, attention.v
    )
    query, key, value = joined.unflatten(-1, (3, attention.n_heads, -1)).permute(2, 0, 3, 1, 4)
    return arithmetic.project(attend(query, key, value, bias), attention.o)


def _attend_to_memory(
    layer: Any, hidden: Tensor, memory: Tensor, padding: Tensor, arithmetic: Arithmetic
) -> Tensor:
    """Cross-attention with the key and value projections moved to the side of the few queries.

    That gives the same result as projecting every token of the prompt, for far less work.
    """
    attention = layer.EncDecAttention
    heads, size = attention.n_heads, hidden.shape[-1]
    to_keys, to_values = (
        arithmetic.weight(part).view(heads, -1, size) for part in (attention.k, attention.v)
    )
    query = arithmetic.project(norm(layer.layer_norm, hidden), attention.q)
    query = torch.einsum("bnhk,hkd->bnhd", query.unflatten(-1, (heads, -1)), to_keys)
    scores = torch.bmm(query.flatten(1, 2), memory.mT) + padding[:, None, :]
    mixed = torch.bmm(scores.softmax(dim=-1).to(memory.dtype), memory).unflatten(1, (-1, heads))
    value = torch.einsum("bnhd,hkd->bnhk", mixed, to_values)
    return arithmetic.project(value.flatten(2), attention.o)


def _feed_forward(layer: Any, hidden: Tensor, arithmetic: Arithmetic, config: Any) -> Tensor:
    dense, normed = layer.DenseReluDense, norm(layer.layer_norm, hidden)
    if config.is_gated_act:
        inner = arithmetic.project_normed(normed, dense.wi_0, dense.wi_1, gate=config.dense_act_fn)
    else:
        inner = dense.act(arithmetic.project_normed(normed, dense.wi))
    return arithmetic.project(inner, dense.wo)

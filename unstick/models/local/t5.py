"""A forward pass for the T5 family on a CPU, which does only the work that scoring needs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from unstick.models.local.attention import attend, centred
from unstick.models.local.forward import ForwardOutput, SparseHead, Wanted, side_by_side
from unstick.models.local.hardware import batches
from unstick.models.local.tree import Tokens, starts_with

HIDDEN = -1e9
GELU_SLOPE = torch.tensor(8 / torch.pi).sqrt()
# The decoder reads all its weights for a token or two a prompt, so it takes larger batches.
DECODER_BATCH_FACTOR = 24


def read_t5(
    network: Any, paths: Sequence[tuple[list[int], Tokens]], wanted: Wanted, limit: int
) -> Iterator[tuple[list[int], ForwardOutput]]:
    """Encode each prompt once, in batches of like length, and decode its answers as a tree.

    The starts of a prompt's answers come parents first.
    """
    by_prompt = defaultdict(list)
    for at, (prompt, _) in enumerate(paths):
        by_prompt[id(prompt)].append(at)
    groups = list(by_prompt.values())
    prompts = [paths[own[0]][0] for own in groups]
    lengths, dtype = list(map(len, prompts)), network.lm_head.dtype
    for some in batches(lengths, limit * DECODER_BATCH_FACTOR):
        # T5 is narrow, and its batches are padded, so they are best at twice the usual size.
        encoded: list[Tensor] = []
        for batch in batches(lengths, 2 * limit, only=some):
            encoded += _encode(network.encoder, [prompts[at] for at in batch], dtype)
        states = _decode(network, encoded, [[paths[at][1] for at in groups[n]] for n in some])
        logits = SparseHead(network.lm_head, wanted.tokens, []).some_logits(states[-1])
        kept = side_by_side([states[depth - 1] for depth in wanted.depths], len(logits))
        yield [at for n in some for at in groups[n]], ForwardOutput(logits, kept)


def _encode(encoder: Any, prompts: list[list[int]], dtype: torch.dtype) -> list[Tensor]:
    tokens, padding = _pad(list(map(torch.tensor, prompts)))
    width = tokens.shape[1]
    bias = encoder.block[0].layer[0].SelfAttention.compute_bias(width, width)
    bias = bias.contiguous() + padding[:, None, None, :]
    hidden = encoder.embed_tokens(tokens)
    for block in encoder.block:
        hidden += _attend_to_self(block.layer[0], hidden, bias, dtype)
        hidden += _feed_forward(block.layer[1], hidden, encoder.config)
    hidden = _norm(encoder.final_layer_norm, hidden).to(dtype)
    return [states[: len(prompt)] for states, prompt in zip(hidden, prompts, strict=True)]


def _decode(network: Any, encoded: list[Tensor], trees: list[list[Tokens]]) -> list[Tensor]:
    """At each depth, the state of each node of each tree."""
    decoder, start = network.decoder, network.generation_config.decoder_start_token_id
    memory, padding = _pad(encoded)
    tokens, filling = _pad([torch.tensor([(start, *node)[-1] for node in tree]) for tree in trees])
    biases = {tree: _tree_bias(decoder, tree, tokens.shape[1]) for tree in set(map(tuple, trees))}
    bias = torch.stack([biases[tuple(tree)] for tree in trees])
    hidden, states = decoder.embed_tokens(tokens), []
    for block in decoder.block:
        hidden += _attend_to_self(block.layer[0], hidden, bias, memory.dtype)
        hidden += _attend_to_memory(block.layer[1], hidden, memory, padding)
        hidden += _feed_forward(block.layer[2], hidden, decoder.config)
        states.append(hidden[filling == 0])
    scale = network.config.d_model**-0.5 if network.config.scale_decoder_outputs else 1.0
    return [*states[:-1], _norm(decoder.final_layer_norm, states[-1]) * scale]


def _tree_bias(decoder: Any, nodes: Sequence[Tokens], width: int) -> Tensor:
    """Each node attends to its own path, as if that were the whole output."""
    by_depth = decoder.block[0].layer[0].SelfAttention.compute_bias(width, width)[0]
    depths, bias = torch.tensor(list(map(len, nodes))), torch.full_like(by_depth, HIDDEN)
    sees = starts_with(nodes, nodes)
    bias[:, : len(nodes), : len(nodes)] = by_depth[:, depths[:, None], depths].where(sees, HIDDEN)
    return bias


def _pad(rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The rows as one tensor, and the attention bias that hides the filling."""
    visible = [torch.zeros(len(row)) for row in rows]
    return pad_sequence(rows, True), pad_sequence(visible, True, HIDDEN)


def _norm(layer: Any, hidden: Tensor) -> Tensor:
    """RMS norm, in fewer passes than `rms_norm` takes on a CPU."""
    squares = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).square_()
    scale = squares.div_(hidden.shape[-1]).add_(layer.variance_epsilon).rsqrt_()
    normed: Tensor = (hidden * scale).mul_(layer.weight)
    return normed


def _attend_to_self(layer: Any, hidden: Tensor, bias: Tensor, dtype: torch.dtype) -> Any:
    attention, normed = layer.SelfAttention, _norm(layer.layer_norm, hidden)
    query, key, value = (
        part.unflatten(-1, (attention.n_heads, -1))
        .transpose(1, 2)
        .to(dtype, memory_format=torch.contiguous_format)
        .flatten(0, 1)
        for part in (attention.q(normed), centred(attention.k(normed)), attention.v(normed))
    )
    mixed = attend(query[:, None], key, value, bias.flatten(0, 1)[:, None])
    mixed = mixed.view(len(hidden), attention.n_heads, *value.shape[1:]).transpose(1, 2)
    return attention.o(mixed.to(hidden.dtype, memory_format=torch.contiguous_format).flatten(2))


def _attend_to_memory(layer: Any, hidden: Tensor, memory: Tensor, padding: Tensor) -> Any:
    """Cross-attention with the key and value projections moved to the side of the few queries.

    That gives the same result as projecting every token of the prompt, for far less work.
    """
    attention = layer.EncDecAttention
    heads, size = attention.n_heads, hidden.shape[-1]
    to_keys, to_values = (
        part.stored.to(memory.dtype).view(heads, -1, size) for part in (attention.k, attention.v)
    )
    query = attention.q(_norm(layer.layer_norm, hidden)).to(memory.dtype)
    query = torch.einsum("bnhk,hkd->bnhd", query.unflatten(-1, (heads, -1)), to_keys)
    scores = torch.bmm(query.flatten(1, 2), memory.mT) + padding[:, None, :]
    mixed = torch.bmm(scores.softmax(dim=-1).to(memory.dtype), memory).unflatten(1, (-1, heads))
    return attention.o(torch.einsum("bnhd,hkd->bnhk", mixed, to_values).flatten(2).float())


def _feed_forward(layer: Any, hidden: Tensor, config: Any) -> Any:
    dense, normed = layer.DenseReluDense, _norm(layer.layer_norm, hidden)
    if config.dense_act_fn != "gelu_new" or not config.is_gated_act:
        return dense(normed)
    # The same function as a sigmoid, in half the time that torch's tanh takes.
    gate = dense.wi_0(normed)
    inner = torch.addcmul(GELU_SLOPE, gate, gate, value=0.044715 * GELU_SLOPE.item()).mul_(gate)
    return dense.wo(inner.sigmoid_().mul_(gate).mul_(dense.wi_1(normed)))

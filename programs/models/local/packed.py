"""A forward pass for decoder-only models: the shared prefix once, the rest with no padding."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import torch
from transformers import DynamicCache

from unstick.programs.models.local.reader import Item, Reading, batches, tokens_a_batch

# These take positions and the attention mask from the caller, and use the output layer as it is.
ARCHITECTURES = {"gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3"}

# Attention is paid between all the items of a pack, so packs are smaller than padded batches.
PACKS_A_BATCH = 3


def read_packed(network: Any, items: Sequence[Item]) -> Iterator[dict[int, Reading]]:
    shared = _shared_length([item.prompt for item in items])
    prefix = DynamicCache()
    if shared:
        tokens = torch.tensor([items[0].prompt[:shared]], device=network.device)
        network.base_model(input_ids=tokens, cache=prefix, use_cache=True)

    sizes = [len(item.prompt) - shared + len(item.tree.tokens) for item in items]
    for pack in batches(range(len(items)), sizes, tokens_a_batch(network) // PACKS_A_BATCH):
        states = _run(network, prefix, shared, [items[position] for position in pack])
        ends = accumulate(sizes[position] for position in pack)
        readings = {}
        for position, end in zip(pack, ends, strict=True):
            tree = items[position].tree
            nodes = states[end - len(tree.nodes) : end]
            readings[position] = Reading(
                tree.logits(nodes, network.get_output_embeddings()), nodes[0]
            )
        yield readings


def _shared_length(prompts: list[list[int]]) -> int:
    """How many leading tokens all prompts have in common. Each keeps at least one of its own."""
    first, last = min(prompts), max(prompts)
    longest = min(map(len, prompts)) - 1
    return next((at for at in range(longest) if first[at] != last[at]), longest)


def _run(network: Any, prefix: DynamicCache, shared: int, items: list[Item]) -> torch.Tensor:
    tokens: list[int] = []
    positions: list[int] = []
    blocks = []
    for item in items:
        own, tree = item.prompt[shared:], item.tree
        tokens += own + tree.tokens
        positions += range(shared, len(item.prompt))
        positions += (len(item.prompt) - 1 + tree.depths[1:]).tolist()
        block = torch.ones(2 * [len(own) + len(tree.tokens)], dtype=torch.bool).tril()
        block[len(own) - 1 :, len(own) - 1 :] = tree.sees
        blocks.append(block)
    sees = torch.cat([torch.ones(len(tokens), shared).bool(), torch.block_diag(*blocks)], dim=1)
    mask = torch.where(sees, 0.0, torch.finfo(network.dtype).min).to(network.device, network.dtype)
    states: torch.Tensor = network.base_model(
        input_ids=torch.tensor([tokens], device=network.device),
        position_ids=torch.tensor([positions], device=network.device),
        attention_mask=mask[None, None],
        cache=prefix,
        use_cache=True,
    ).last_hidden_state[0]
    prefix.crop(-len(tokens))
    return states

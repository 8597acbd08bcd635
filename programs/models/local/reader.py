"""What the forward passes of all architectures have in common, and the plain one that fits any."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from unstick.programs.models.local.arithmetic import Arithmetic
from unstick.programs.models.local.tree import AnswerTree

# The share of a full batch at which padding costs more than starting another.
MOST_PADDING = 0.08


@dataclass(frozen=True)
class Item:
    prompt: list[int]
    tree: AnswerTree


@dataclass(frozen=True)
class Reading:
    """The logits of the tree's choices, and the hidden state from which the answer starts."""

    logits: torch.Tensor
    state: torch.Tensor


# Reads items with a network, so many tokens at once, and yields readings by their item's position.
Reader = Callable[[Any, Sequence[Item], Arithmetic, int], Iterator[dict[int, Reading]]]


def batches(order: Sequence[int], sizes: Sequence[int], limit: int) -> Iterator[list[int]]:
    """Runs of `order`, shortest first, that with their padding fit `limit`, or hold one item."""
    batch: list[int] = []
    total = 0
    for position in order:
        padded = len(batch) * sizes[position]
        if batch and (padded + sizes[position] > limit or padded - total > limit * MOST_PADDING):
            yield batch
            batch, total = [], 0
        batch.append(position)
        total += sizes[position]
    if batch:
        yield batch


def read_plainly(
    network: Any, items: Sequence[Item], arithmetic: Arithmetic, limit: int
) -> Iterator[dict[int, Reading]]:
    """One ordinary forward pass for each item and node. Slow, but right for any architecture."""

    def last_step(prompt: list[int], answer: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
        def row(tokens: list[int]) -> torch.Tensor:
            return torch.tensor([tokens], device=network.device)

        if network.config.is_encoder_decoder:
            start = network.generation_config.decoder_start_token_id
            written = row([start, *answer])
            output = network(row(prompt), decoder_input_ids=written, output_hidden_states=True)
            return output.logits[0, -1], output.decoder_hidden_states[-1][0, -1]
        output = network(row([*prompt, *answer]), output_hidden_states=True)
        return output.logits[0, -1], output.hidden_states[-1][0, -1]

    for position, item in enumerate(items):
        steps = [last_step(item.prompt, node) for node in item.tree.nodes]
        logits = item.tree.select(torch.stack([logits for logits, _ in steps]))
        yield {position: Reading(logits, steps[0][1])}

"""What the forward passes of all architectures have in common, and the plain one that fits any."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from unstick.programs.models.local.arithmetic import Arithmetic
from unstick.programs.models.local.tree import AnswerTree


@dataclass(frozen=True)
class Passage:
    """A prompt's tokens, and the answers that may follow them."""

    prompt: list[int]
    tree: AnswerTree
    several: bool = False


@dataclass(frozen=True)
class Reading:
    """The logits of the tree's choices, and the hidden state from which the answer starts."""

    logits: torch.Tensor
    state: torch.Tensor


# Reads passages with a network, so many tokens at once, and yields readings by their passage's
# position.
Reader = Callable[[Any, Sequence[Passage], Arithmetic, int], Iterator[dict[int, Reading]]]


def read_plainly(
    network: Any, passages: Sequence[Passage], arithmetic: Arithmetic, limit: int
) -> Iterator[dict[int, Reading]]:
    """One ordinary forward pass for each prompt and node. Slow, but right for any architecture."""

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

    for position, passage in enumerate(passages):
        steps = [last_step(passage.prompt, node) for node in passage.tree.nodes]
        logits = passage.tree.select(torch.stack([logits for logits, _ in steps]))
        yield {position: Reading(logits, steps[0][1])}

"""Scoring with a forward pass: its inputs and outputs, and the plain one that fits any model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from unstick.errors import UnstickError
from unstick.models.base import Replies, Reply
from unstick.models.local.arithmetic import Arithmetic
from unstick.models.local.hardware import is_out_of_memory, tokens_a_batch
from unstick.models.local.tree import AnswerTree
from unstick.objectives import Floats

# Where several answers may apply, one is on if it is at least this likely beside its best rival.
RIVAL_SHARE = 0.5


@dataclass(frozen=True)
class TokenizedPrompt:
    """A prompt's tokens, and the answers that may follow them."""

    ids: list[int]
    tree: AnswerTree
    several: bool = False


@dataclass(frozen=True)
class ForwardOutput:
    """The logits of the tree's choices, and the hidden state from which the answer starts."""

    logits: torch.Tensor
    state: torch.Tensor


Prompts = Sequence[TokenizedPrompt]
# A batch at a time, by the position of their prompt.
Outputs = Iterator[dict[int, ForwardOutput]]
# Runs a network on prompts, with at most so many tokens in a batch.
ForwardPass = Callable[[Any, Prompts, Arithmetic, int], Outputs]


def plain_forward(network: Any, prompts: Prompts, arithmetic: Arithmetic, limit: int) -> Outputs:
    """One ordinary forward pass for each prompt and node. Slow, but right for any architecture."""
    row = partial(torch.tensor, device=network.device)

    def last_step(prompt: list[int], answer: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
        if network.config.is_encoder_decoder:
            written = row([[network.generation_config.decoder_start_token_id, *answer]])
            output = network(row([prompt]), decoder_input_ids=written, output_hidden_states=True)
            return output.logits[0, -1], output.decoder_hidden_states[-1][0, -1]
        output = network(row([[*prompt, *answer]]), output_hidden_states=True)
        return output.logits[0, -1], output.hidden_states[-1][0, -1]

    for position, prompt in enumerate(prompts):
        steps = [last_step(prompt.ids, node) for node in prompt.tree.nodes]
        logits = prompt.tree.select(torch.stack([logits for logits, _ in steps]))
        yield {position: ForwardOutput(logits, steps[0][1])}


def score_prompts(
    run: ForwardPass, network: Any, prompts: Prompts, arithmetic: Arithmetic, state: bool
) -> Replies:
    """Score prompts in batches, whose size is halved whenever memory runs out."""
    done: set[int] = set()
    limit = tokens_a_batch(network.device.type)
    while left := [at for at in range(len(prompts)) if at not in done]:
        try:
            for outputs in run(network, [prompts[at] for at in left], arithmetic, limit):
                ready = {left[at]: output for at, output in outputs.items()}
                replies = {at: _reply(prompts[at], output, state) for at, output in ready.items()}
                done.update(replies)
                yield replies
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if not limit:
                raise UnstickError(
                    "The model runs out of memory on a single prompt. Use a smaller one."
                ) from None
            limit //= 2


def against_best_rival(shares: Floats) -> Floats:
    """From shares that sum to 1, to each answer's own probability of applying."""
    second, first = map(float, np.sort(shares)[-2:])
    return shares / (shares + RIVAL_SHARE * np.where(shares == first, second, first))


def _reply(prompt: TokenizedPrompt, output: ForwardOutput, state: bool) -> Reply:
    shares = np.array(prompt.tree.probabilities(output.logits))
    if not np.isfinite(shares).all():
        return Reply(status="failed", text="The model's output was not a number.")
    return Reply(
        probabilities=tuple(against_best_rival(shares) if prompt.several else shares),
        state=output.state.cpu().half().numpy().tobytes() if state else b"",
        tokens=len(prompt.ids),
    )

"""Scoring: from prompts and their answer words to Replies, by any way of reading a network."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from unstick.errors import UnstickError
from unstick.models.base import Replies, Reply
from unstick.models.local.forward import ForwardOutput, Wanted, forward, padded_inputs
from unstick.models.local.hardware import batches, is_out_of_memory, tokens_a_batch
from unstick.models.local.packing import PackedRow, can_pack
from unstick.models.local.t5 import read_t5
from unstick.models.local.tree import AnswerTree, Tokens
from unstick.objectives import Floats

# Where several answers may apply, one is on if it is at least this likely beside its best rival.
RIVAL_SHARE = 0.5


class TokenizedPrompt(NamedTuple):
    """A prompt's tokens, and the answers that may follow them."""

    ids: list[int]
    tree: AnswerTree
    several: bool = False


#: A prompt, and the start of an answer, after which the network is read.
type Path = tuple[list[int], Tokens]
#: Reads paths in batches of so many tokens. For each batch, it gives their positions and outputs.
type Reader = Callable[[Sequence[Path], Wanted, int], Iterator[tuple[list[int], ForwardOutput]]]


class Scorer:
    """Scores prompts on a network, in batches whose size is halved whenever memory runs out."""

    def __init__(self, network: Any) -> None:
        self.network, self._limit = network, tokens_a_batch(network)
        self._read: Reader = partial(read_padded, network)
        if can_pack(network):
            self._read = partial(read_packed, PackedRow(network))
        elif network.config.model_type == "t5" and hasattr(network.lm_head, "stored"):
            self._read = partial(read_t5, network)

    def __call__(self, prompts: Sequence[TokenizedPrompt], depths: Sequence[int] = ()) -> Replies:
        done: set[int] = set()
        limit = self._limit
        while left := [at for at in range(len(prompts)) if at not in done]:
            try:
                for replies in self._replies([prompts[at] for at in left], depths, limit):
                    done.update(left[at] for at in replies)
                    yield {left[at]: reply for at, reply in replies.items()}
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if not (limit := limit // 2):
                    raise UnstickError(
                        "The model runs out of memory on a single prompt. Use a smaller one."
                    ) from None

    def _replies(
        self, prompts: Sequence[TokenizedPrompt], depths: Sequence[int], limit: int
    ) -> Replies:
        tokens = sorted({token for tree in {p.tree for p in prompts} for token in tree.choices})
        columns = {token: column for column, token in enumerate(tokens)}
        nodes = [(at, node) for at, prompt in enumerate(prompts) for node in prompt.tree.nodes]
        paths = [(prompts[at].ids, node) for at, node in nodes]
        read: dict[int, dict[Tokens, Any]] = defaultdict(dict)
        for positions, output in self._read(paths, Wanted(tokens, depths), limit):
            replies = {}
            for position, *own in zip(positions, *output, strict=True):
                at, node = nodes[position]
                read[at][node] = own
                if len(read[at]) == len(prompts[at].tree.nodes):
                    replies[at] = _reply(prompts[at], read.pop(at), columns)
            yield replies


def read_packed(row: PackedRow, paths: Sequence[Path], wanted: Wanted, limit: int) -> Any:
    return row.read([[*prompt, *answer] for prompt, answer in paths], wanted, limit)


def read_padded(network: Any, paths: Sequence[Path], wanted: Wanted, limit: int) -> Any:
    """Plain batches of like length, which are right for any architecture."""
    for batch in batches([len(prompt) + len(answer) for prompt, answer in paths], limit):
        sources = rows = [[*paths[at][0], *paths[at][1]] for at in batch]
        inputs: dict[str, Any] = {"use_cache": False}
        if network.config.is_encoder_decoder:
            start = network.generation_config.decoder_start_token_id
            sources, rows = [paths[at][0] for at in batch], [[start, *paths[at][1]] for at in batch]
            inputs["decoder_input_ids"] = padded_inputs(network, rows)["input_ids"]
        inputs |= padded_inputs(network, sources)
        width = max(map(len, rows))
        last = [number * width + len(row) - 1 for number, row in enumerate(rows)]
        yield batch, forward(network, wanted, inputs, last)


def against_best_rival(shares: Floats) -> Floats:
    """From shares that sum to 1, to each answer's own probability of applying."""
    second, first = map(float, np.sort(shares)[-2:])
    return shares / (shares + RIVAL_SHARE * np.where(shares == first, second, first))


def _reply(prompt: TokenizedPrompt, read: dict[Tokens, Any], columns: dict[int, int]) -> Reply:
    logits = torch.stack([read[node][0] for node in prompt.tree.nodes])
    shares, state = np.array(prompt.tree.probabilities(logits, columns)), read[()][1].numpy()
    if not (np.isfinite(shares).all() and np.isfinite(state).all()):
        return Reply(status="failed", text="The model's output was not a number.")
    return Reply(
        probabilities=tuple(against_best_rival(shares) if prompt.several else shares),
        state=state.tobytes(),
        tokens=len(prompt.ids),
    )

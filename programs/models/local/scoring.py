"""From tokens to each answer's probability, in batches that fit the memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unstick.programs.counts import Floats
from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Replies, Reply
from unstick.programs.models.local.arithmetic import Arithmetic
from unstick.programs.models.local.hardware import is_out_of_memory, tokens_a_batch
from unstick.programs.models.local.reader import Passage, Reader, Reading

# Where several answers may apply, one is on if it is at least this likely beside its best rival.
RIVAL_SHARE = 0.5


def score_passages(
    read: Reader, network: Any, passages: Sequence[Passage], arithmetic: Arithmetic, state: bool
) -> Replies:
    """When memory runs out, what is left is read in batches of half the size."""
    left, limit = dict(enumerate(passages)), tokens_a_batch(network.device.type)
    while left:
        places = list(left)
        try:
            for readings in read(network, list(left.values()), arithmetic, limit):
                replies = {
                    places[at]: _reply(left[places[at]], reading, state)
                    for at, reading in readings.items()
                }
                for at in replies:
                    del left[at]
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


def _reply(passage: Passage, reading: Reading, state: bool) -> Reply:
    shares = np.array(passage.tree.probabilities(reading.logits))
    if not np.isfinite(shares).all():
        return Reply(status="failed", text="The model's output was not a number.")
    return Reply(
        probabilities=tuple(against_best_rival(shares) if passage.several else shares),
        state=reading.state.cpu().half().numpy().tobytes() if state else b"",
        tokens=len(passage.prompt),
    )

"""Writing many texts at once. Each is sampled from its own seed, whatever it is written beside."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

import torch
import transformers
from torch import Tensor

from unstick.models.base import Sampling
from unstick.models.local.forward import Wanted, forward, padded_inputs
from unstick.models.local.hardware import batches, tokens_a_batch
from unstick.models.local.packing import PackedRow, ancestors, as_tree, can_pack

# In a packed row, each step attends over all of them.
TEXTS_AT_ONCE = 32
TOKENS_A_PADDED_BATCH = 4096
# transformers' own default.
TOP_K = 50


@dataclass
class Draft:
    """A prompt, and the tokens that have been written after it."""

    prompt: list[int]
    sampling: Sampling
    ends: set[int]
    written: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        seed = zlib.crc32(repr((self.sampling.seed, self.prompt)).encode())
        self._generator = torch.Generator().manual_seed(seed)

    @property
    def has_ended(self) -> bool:
        return bool(self.written) and self.written[-1] in self.ends

    @property
    def is_open(self) -> bool:
        return not self.has_ended and len(self.written) < self.sampling.max_tokens

    def write(self, logits: Tensor, config: Any) -> int:
        """Add a token. Sampling keeps to `top_k` and `top_p` in the generation config."""
        logits, tokens = logits.topk(min(config.top_k or TOP_K, len(logits)))
        at = 0
        if temperature := self.sampling.temperature:
            shares = (logits.float().cpu() / temperature).softmax(dim=0)
            shares[shares.cumsum(dim=0) - shares >= (config.top_p or 1.0)] = 0
            at = int(shares.multinomial(1, generator=self._generator))
        self.written.append(int(tokens[at]))
        return self.written[-1]


def write(network: Any, drafts: Sequence[Draft]) -> Iterator[list[int]]:
    """Finish the drafts, and give the positions of each batch as it is done."""
    if can_pack(network):
        order = sorted(range(len(drafts)), key=lambda at: drafts[at].prompt)
        for batch in map(list, batched(order, TEXTS_AT_ONCE, strict=False)):
            _write_packed(network, [drafts[at] for at in batch])
            yield batch
    else:
        sizes = [len(draft.prompt) + draft.sampling.max_tokens for draft in drafts]
        for batch in batches(sizes, TOKENS_A_PADDED_BATCH):
            _write_padded(network, [drafts[at] for at in batch])
            yield batch


def _write_packed(network: Any, drafts: list[Draft]) -> None:
    """The prompts share one row, to which each step adds a token for each unfinished text."""
    row, limit = PackedRow(network), tokens_a_batch(network)
    # Each prompt's last token is left for the first step.
    drafts = sorted(drafts, key=lambda draft: draft.prompt[:-1])
    tokens, positions, ends = as_tree([], [draft.prompt[:-1] for draft in drafts])
    for start in range(0, len(tokens), limit):
        here = slice(start, start + limit)
        sees = ancestors(positions[: here.stop], len(tokens[here]))
        forward(network, Wanted([0]), row.extend(tokens[here], positions[here], sees), [])

    sees = torch.zeros(len(drafts), len(tokens), dtype=torch.bool)
    for path, end in zip(sees, ends + 1, strict=True):
        path[:end] = ancestors(positions[:end], 1).flatten()
    while drafts:
        sees = torch.cat([sees, torch.eye(len(drafts), dtype=torch.bool)], dim=1)
        last = torch.tensor([(draft.written or draft.prompt)[-1] for draft in drafts])
        logits = network(**row.extend(last, sees.sum(dim=1) - 1, sees)).logits[0]
        for draft, own in zip(drafts, logits, strict=True):
            draft.write(own, network.generation_config)
        sees = sees[[at for at, draft in enumerate(drafts) if draft.is_open]]
        drafts = [draft for draft in drafts if draft.is_open]


def _write_padded(network: Any, drafts: list[Draft]) -> None:
    """transformers' own loop, which is left one token to choose at each step."""
    config, end = network.generation_config, min(drafts[0].ends)

    def choose(_: Tensor, logits: Tensor) -> Tensor:
        pairs = zip(drafts, logits, strict=True)
        chosen = [draft.write(own, config) if draft.is_open else end for draft, own in pairs]
        return torch.nn.functional.one_hot(torch.tensor(chosen), logits.shape[1]).to(logits)

    side = "right" if network.config.is_encoder_decoder else "left"
    network.generate(
        **padded_inputs(network, [draft.prompt for draft in drafts], side),
        logits_processor=transformers.LogitsProcessorList([choose]),
        max_new_tokens=max(draft.sampling.max_tokens for draft in drafts),
        do_sample=False,
        num_beams=1,
        forced_eos_token_id=None,
        eos_token_id=sorted(drafts[0].ends),
        pad_token_id=end,
    )

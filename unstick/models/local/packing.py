"""Many token sequences in one row of a decoder-only network, with what they share computed once.

The sequences form a prefix tree (trie), and a mask lets each token see only its own ancestors.
"""

import inspect
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import torch
import transformers
from torch import Tensor

from unstick.models.local.forward import ForwardOutput, Wanted, forward, layer_count

LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention"}
# They pass for packable, but one loops over its cache, and the other ignores its stated window.
NOT_PACKED = {"dory", "moshi"}


def can_pack(network: Any) -> bool:
    """Whether tokens meet only in attention, by the mask and positions that it is given."""
    config = network.config.get_text_config(decoder=True)
    return bool(
        not network.config.is_encoder_decoder
        and config.model_type not in NOT_PACKED
        and network.is_backend_compatible()
        and "position_ids" in inspect.signature(network.forward).parameters
        and set(getattr(config, "layer_types", None) or ()) <= LAYER_TYPES
    )


class PackedRow:
    """The tokens whose keys and values a network has cached, and the way to add more."""

    def __init__(self, network: Any) -> None:
        self._network, self._config = network, network.config.get_text_config(decoder=True)
        first = torch.zeros(1, 1, dtype=torch.long, device=network.device)
        self._dtype = network.get_input_embeddings()(first).dtype
        self.clear()

    def clear(self) -> None:
        # Given the config, it would drop keys by their place in the row, not by their position.
        self._cache: Any = transformers.DynamicCache()
        self._depth = 0
        self.tokens = self.positions = torch.zeros(0, dtype=torch.long)

    def extend(self, tokens: Tensor, positions: Tensor, sees: Tensor) -> dict[str, Any]:
        """The network's inputs for more tokens. `sees` has a column for every token, these too."""
        # Until the pass has ended, the cache cannot be trusted.
        self._depth, self.tokens = 0, torch.cat([self.tokens, tokens])
        self.positions = torch.cat([self.positions, positions])
        device = self._network.device
        return {
            "input_ids": tokens[None].to(device),
            "position_ids": positions[None].to(device),
            "attention_mask": self._masks(positions[:, None], sees),
            "cache": self._cache,
            "use_cache": True,
        }

    def _keep(self, kept: Tensor) -> None:
        """Forget the tokens that are not flagged."""
        self.tokens, self.positions = self.tokens[kept], self.positions[kept]
        index = kept.nonzero()[:, 0]
        for layer in self._cache.layers:
            if layer.is_initialized:
                own = index.to(layer.keys.device)
                layer.keys, layer.values = (
                    part.index_select(-2, own) for part in (layer.keys, layer.values)
                )

    def read(
        self, sequences: Sequence[list[int]], wanted: Wanted, limit: int
    ) -> Iterator[tuple[list[int], ForwardOutput]]:
        """For each batch of about `limit` tokens, the sequences that end in it, and their outputs.

        A call also makes use of what it shares with the last sequence of the call before.
        """
        depth = layer_count(self._config) if wanted.tokens else max(wanted.depths)
        if depth != self._depth:
            self.clear()
        order = sorted(range(len(sequences)), key=sequences.__getitem__)
        latest = self.tokens[ancestors(self.positions, 1).flatten()].tolist()
        known = _shared([latest, sequences[order[0]][:-1]])
        tokens, positions, ends = as_tree(known, [sequences[at] for at in order])
        # Even a batch of a few tokens reads every weight, so the remainder joins the others.
        limit = math.ceil(len(tokens) / max(1, round(len(tokens) / limit)))
        for start in range(0, len(tokens), limit):
            here = positions[start : start + limit]
            sees = ancestors(torch.cat([self.positions, here]), len(here))
            self._keep(needed := sees.any(dim=0)[: -len(here)])
            sees = torch.cat([sees[:, : -len(here)][:, needed], sees[:, -len(here) :]], dim=1)
            ending = ((start <= ends) & (ends < start + limit)).nonzero()[:, 0]
            inputs = self.extend(tokens[start : start + limit], here, sees)
            output = forward(self._network, wanted, inputs, (ends[ending] - start).tolist())
            self._depth = depth
            yield [order[at] for at in ending], output

    def _masks(self, positions: Tensor, sees: Tensor) -> Tensor | dict[str, Tensor]:
        """One for each type of layer, as transformers takes them."""
        config, masks = self._config, {}
        window = getattr(config, "sliding_window", 0)
        usual = "sliding_attention" if window else "full_attention"
        for kind in set(getattr(config, "layer_types", None) or [usual]):
            near = sees
            if kind == "sliding_attention":
                near = sees & (positions - window < self.positions)
            elif kind == "chunked_attention":
                size = config.attention_chunk_size
                near = sees & (positions // size == self.positions // size)
            mask = torch.where(near, 0.0, torch.finfo(self._dtype).min).to(self._dtype)
            masks[kind] = mask[None, None].to(self._network.device)
        return masks if len(masks) > 1 else masks.popitem()[1]


def as_tree(known: list[int], sequences: Sequence[list[int]]) -> tuple[Tensor, Tensor, Tensor]:
    """Sorted sequences, depth first: each new token, its position, and where each sequence ends."""
    tokens: list[int] = []
    positions: list[int] = []
    ends = []
    # What all have in common is not compared again, token by token, for each pair.
    common = len(_shared([sequences[0], sequences[-1]]))
    for before, sequence in pairwise([known, *sequences]):
        start = min(common, len(before))
        shared = start + len(_shared([before[start:], sequence[start:]]))
        tokens += sequence[shared:]
        positions += range(shared, len(sequence))
        ends.append(len(tokens) - 1)
    return torch.tensor(tokens).long(), torch.tensor(positions).long(), torch.tensor(ends)


def ancestors(positions: Tensor, count: int) -> Tensor:
    """For each of the last `count` tokens of a depth-first tree, which tokens are on its path.

    A token is on the path until a later one has the same position or an earlier one.
    """
    order = torch.arange(len(positions))
    # For each token, the first later one that takes it off the path.
    latest: list[int] = []
    closed = [len(order)] * len(order)
    for at, position in enumerate(positions.tolist()):
        for earlier in latest[position:]:
            closed[earlier] = at
        latest[position:] = [at]
    return (order <= order[-count:, None]) & (order[-count:, None] < torch.tensor(closed))


def _shared(sequences: list[list[int]]) -> list[int]:
    return list(commonprefix(sequences))  # noqa: RUF071

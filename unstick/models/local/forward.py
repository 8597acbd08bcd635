"""One forward pass through transformers' own layers, which does only what is asked for."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from unstick.errors import UnstickError
from unstick.models.local.linear import CastingLinear


class Wanted(NamedTuple):
    """The tokens whose logits are read, and the depths whose hidden states are."""

    tokens: Sequence[int]
    depths: Sequence[int] = ()


class ForwardOutput(NamedTuple):
    """For each place that was read, the wanted logits, and the wanted states side by side."""

    logits: Tensor
    states: Tensor


class _EarlyExitError(Exception):
    pass


def forward(network: Any, wanted: Wanted, inputs: dict[str, Any], at: list[int]) -> ForwardOutput:
    """Read the network at some places in its flattened batch.

    The state at depth n is the output of the nth layer, and the last is what the output layer gets.
    With no tokens wanted, the pass ends at the deepest state.
    """
    head = network.get_output_embeddings()
    small, states = SparseHead(head, wanted.tokens, at), {}

    def keep(depth: int, hidden: Any) -> None:
        hidden = hidden[0] if isinstance(hidden, tuple | list) else hidden
        states[depth] = hidden.flatten(0, -2)[at].float().cpu()
        if not wanted.tokens and depth == max(wanted.depths):
            raise _EarlyExitError

    with ExitStack() as undo:
        # The network's own code then scales or caps the logits, as it would all of them.
        network.set_output_embeddings(small)
        undo.callback(network.set_output_embeddings, head)
        for depth in wanted.depths:
            if depth == layer_count(network.config):
                small.register_forward_pre_hook(lambda _, given, n=depth: keep(n, given))
            else:
                layer = decoder_layers(network)[depth - 1]
                undo.enter_context(layer.register_forward_hook(lambda *io, n=depth: keep(n, io[2])))
        try:
            logits = network(**inputs).logits[0][:, list(wanted.tokens)].float().cpu()
        except _EarlyExitError:
            logits = torch.zeros(len(at), 0)
    return ForwardOutput(logits, side_by_side([states[n] for n in wanted.depths], len(at)))


def padded_inputs(network: Any, rows: list[list[int]], side: str = "right") -> dict[str, Any]:
    """Rows of tokens as one batch on the network's device, with the mask that hides the filling."""

    def padded(rows: list[list[int]]) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), True, 0, side).to(network.device)

    return {"input_ids": padded(rows), "attention_mask": padded([[1] * len(row) for row in rows])}


def side_by_side(states: list[Tensor], places: int) -> Tensor:
    return torch.cat([torch.zeros(places, 0), *states], dim=1)


def decoder_layers(network: Any) -> Any:
    """The stack of layers. A vision tower of the same depth is not in the decoder."""
    modules = [*network.get_decoder().modules(), *network.modules()]
    count = layer_count(network.config)
    if stacks := [own for own in modules if isinstance(own, nn.ModuleList) and len(own) == count]:
        return stacks[0]
    raise UnstickError(f"Only the last hidden state of {type(network).__name__} can be read.")


def layer_count(config: Any) -> int:
    text = config.get_text_config(decoder=True)
    return int(getattr(text, "num_decoder_layers", None) or text.num_hidden_layers)


class SparseHead(nn.Module):
    """An output layer that computes some tokens' logits at some places, and leaves the others 0."""

    def __init__(self, head: Any, tokens: Sequence[int], at: list[int]) -> None:
        super().__init__()
        whole = head.stored if isinstance(head, CastingLinear) else head.weight
        self._tokens, self._at, self._width = list(tokens), at, len(whole)
        # In fp32, since bf16 would round a logit by 0.06.
        self.weight = whole[self._tokens].float()
        self.bias = None if head.bias is None else head.bias[self._tokens].float()

    def some_logits(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden.to(self.weight), self.weight, self.bias)

    def forward(self, hidden: Tensor) -> Tensor:
        logits = self.weight.new_zeros(1, len(self._at), self._width)
        logits[0][:, self._tokens] = self.some_logits(hidden.flatten(0, -2)[self._at])
        return logits

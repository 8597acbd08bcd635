"""A linear map from named blocks of features to label probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, softmax, xlogy

from unstick.objectives import Flags, Floats
from unstick.programs.program import Arrays

# Dense or sparse, with a row for each item.
type Block = Any


@dataclass(frozen=True)
class Readout:
    weights: Arrays
    bias: Floats
    multilabel: bool
    #: Whether each label's odds are against the rest, and not a softmax. Format 1 has those.
    one_against_rest: bool = False

    def __call__(self, blocks: Mapping[str, Block]) -> Floats:
        odds = np.tile(self.bias, (next(iter(blocks.values())).shape[0], 1))
        for name, weights in self.weights.items():
            odds += blocks[name] @ weights
        if self.one_against_rest and not self.multilabel:
            odds = log_expit(odds)
        return as_probabilities(odds, self.multilabel)

    def arrays(self, prefix: str) -> Arrays:
        arrays = self.weights | {"bias": self.bias}
        return {f"{prefix}.{name}": array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str, *kind: bool) -> Self:
        start = f"{prefix}."
        own = {n.removeprefix(start): array for n, array in arrays.items() if n.startswith(start)}
        bias = own.pop("bias")
        return cls(own, bias, *kind)


def as_probabilities(log_odds: Floats, multilabel: bool) -> Floats:
    return np.asarray(expit(log_odds) if multilabel else softmax(log_odds, axis=1), dtype=float)


def log_losses(probabilities: Floats, gold: Flags | Floats, multilabel: bool) -> Floats:
    """The cross-entropy of each item."""
    bounded = probabilities.clip(1e-300, 1 - 1e-15)
    off = xlogy(1.0 - gold, 1 - bounded) if multilabel else 0
    return np.asarray(-(xlogy(1.0 * gold, bounded) + off).sum(axis=1))

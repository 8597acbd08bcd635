"""A linear map from named blocks of features to label probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from unstick.objectives import Floats
from unstick.programs.program import Arrays

# Dense or sparse, with a row for each item.
Block = Any


@dataclass(frozen=True)
class Readout:
    weights: Arrays
    bias: Floats
    multilabel: bool

    def __call__(self, blocks: Mapping[str, Block]) -> Floats:
        odds = np.tile(self.bias, (next(iter(blocks.values())).shape[0], 1))
        for name, weights in self.weights.items():
            odds += blocks[name] @ weights
        return as_probabilities(odds, self.multilabel)

    def arrays(self, prefix: str) -> Arrays:
        arrays = self.weights | {"bias": self.bias}
        return {f"{prefix}.{name}": array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str, multilabel: bool) -> Self:
        start = f"{prefix}."
        own = {n.removeprefix(start): array for n, array in arrays.items() if n.startswith(start)}
        bias = own.pop("bias")
        return cls(own, bias, multilabel)


def as_probabilities(log_odds: Floats, multilabel: bool) -> Floats:
    """From each label's log-odds against the rest."""
    each = np.asarray(expit(log_odds), dtype=float)
    return each if multilabel else each / each.sum(axis=1, keepdims=True)

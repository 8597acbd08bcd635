"""What a model charges."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from unstick.programs.errors import UnstickError

MILLION = 1_000_000


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens."""

    input: float
    output: float

    def __post_init__(self) -> None:
        if not all(math.isfinite(rate) and rate >= 0 for rate in (self.input, self.output)):
            raise UnstickError(f"A price is zero or more, not {self.input},{self.output}.")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            first, second = (float(rate.strip().removeprefix("$")) for rate in text.split(","))
        except ValueError:
            raise UnstickError(
                f"Cannot read the price {text!r}. Give the dollars for a million input tokens and "
                "for a million output tokens, such as 0.15,0.60."
            ) from None
        return cls(first, second)

    @classmethod
    def listed(cls, metadata: Mapping[str, Any]) -> Self | None:
        """The price in DSPy's metadata of a model, if it has one."""
        reads, writes = metadata.get("input_cost_per_token"), metadata.get("output_cost_per_token")
        if reads is None or writes is None or min(reads, writes) < 0:
            return None
        writes = max(writes, metadata.get("output_cost_per_reasoning_token") or 0)
        return cls(round(reads * MILLION, 9), round(writes * MILLION, 9))

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / MILLION

"""Prices, and hard caps on what a run may spend."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from unstick.errors import UnstickError

MILLION = 1_000_000
# Not a field, so that a Budget can still be copied and pickled.
_CHANGE = threading.Condition()


class BudgetError(UnstickError):
    """A cap was reached. Every answer so far is in the cache."""


@dataclass
class Budget:
    """Caps on calls and cost, shared by all the Models of a run and by their threads."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0
    _reserved: list[float] = field(default_factory=list, init=False, repr=False)

    def take(self, calls: int) -> int:
        """Claim as many of these calls as the cap still allows, and say how many."""
        with _CHANGE:
            if self.max_calls is not None:
                calls = max(0, min(calls, self.max_calls - self.calls))
            self.calls += calls
            return calls

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Allow no call at all meanwhile, not even a remote Model's probe."""
        cap, self.max_calls = self.max_calls, 0
        try:
            yield
        finally:
            self.max_calls = cap

    def give_back(self, calls: int) -> None:
        """Return claimed calls that were never made."""
        with _CHANGE:
            self.calls -= calls

    def reserve(self, worst: float) -> None:
        """Set aside the most that a request can cost, until it is settled.

        Requests in flight mostly cost far less than they reserved, so this waits for them rather
        than stop early.
        """
        with _CHANGE:
            while self.max_cost is not None:
                if self.cost + worst > self.max_cost:
                    raise BudgetError(
                        f"Stopped at the cap of ${self.max_cost:g}: ${self.cost:.4g} is spent, "
                        f"and the next call could cost up to ${worst:.2g}."
                    )
                if self.cost + sum(self._reserved) + worst <= self.max_cost:
                    break
                _CHANGE.wait()
            self._reserved.append(worst)

    def settle(self, worst: float, cost: float) -> None:
        """Replace a reservation with what the request did cost."""
        with _CHANGE:
            self._reserved.remove(worst)
            self.cost += cost
            _CHANGE.notify_all()


@dataclass(frozen=True)
class Price:
    """A model's price, in dollars for a million input tokens and for a million output tokens."""

    input: float
    output: float

    def __post_init__(self) -> None:
        if not all(math.isfinite(rate) and rate >= 0 for rate in (self.input, self.output)):
            raise UnstickError(f"A price is zero or more, not {self.input},{self.output}.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a price that is given as IN,OUT."""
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
        """The cost of so many tokens, in dollars."""
        return (input_tokens * self.input + output_tokens * self.output) / MILLION

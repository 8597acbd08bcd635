"""Hard caps on what a run may spend."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from unstick.programs.errors import UnstickError

# Not a field, so that a Budget can still be copied and pickled.
_CHANGE = threading.Condition()


class BudgetError(UnstickError):
    """A cap was reached. Every answer so far is in the cache."""


@dataclass
class Budget:
    """Shared by all the Models of a run, and by their threads."""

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

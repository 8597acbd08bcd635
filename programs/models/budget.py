"""Hard caps on what a run may spend."""

from dataclasses import dataclass

from unstick.programs.errors import UnstickError


class BudgetError(UnstickError):
    """A cap was reached. Every answer so far is in the cache."""


@dataclass
class Budget:
    """Shared by all the Models of a run."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0

    def affordable(self, calls: int) -> int:
        """How many of these calls the cap on calls still allows."""
        return calls if self.max_calls is None else min(calls, self.max_calls - self.calls)

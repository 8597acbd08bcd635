"""Paired comparisons of Choices, corrected for their number."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from unstick.evaluation.bootstrap import difference
from unstick.evaluation.choice import Choice
from unstick.evaluation.glossary import measure_name
from unstick.evaluation.uncertainty import ALPHA, Estimate, corrected, p_value
from unstick.objectives import Objective


@dataclass(frozen=True)
class Contrast:
    """A paired comparison of two Choices: the gap in the objective, and its corrected p-value."""

    after: Choice
    before: Choice
    measure: str
    gap: Estimate
    p: float

    @property
    def is_clear(self) -> bool:
        return self.p < ALPHA

    @property
    def finding(self) -> str:
        """The interval is not corrected, so it is left out where it would contradict the test."""
        gap, evidence = self.gap, f"corrected p = {self.p:.2g}"
        if pd.isna(gap.low):
            evidence = f"too few items for an interval, {evidence}"
        elif self.is_clear != (gap.low <= 0 <= gap.high):
            evidence = f"95% interval {gap.low:+.3f} to {gap.high:+.3f}, {evidence}"
        call = f"{'better' if gap.value > 0 else 'worse'} by more than chance"
        call = call if self.is_clear else "cannot tell them apart"
        return f"{gap.value:+.3f} in {self.measure} ({evidence}), {call}"

    def __str__(self) -> str:
        return f"{self.after.name} against {self.before.name}: {self.finding}."


def contrasts(pairs: Sequence[tuple[Choice, Choice]], objective: Objective) -> list[Contrast]:
    p_values = [p_value(a.outcome.tallies, b.outcome.tallies, objective) for a, b in pairs]
    return [
        Contrast(a, b, measure_name(objective.name), difference(a.outcome, b.outcome, objective), p)
        for (a, b), p in zip(pairs, corrected(p_values), strict=True)
    ]

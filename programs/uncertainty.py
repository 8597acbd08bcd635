"""Intervals and paired tests. Whatever is resampled or swapped is a whole group of items."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from unstick.programs.counts import Floats, Objective
from unstick.programs.predictions import Outcome

ALPHA = 0.05
RESAMPLES = 1000
SWAPS = 10_000
# Resampling fewer than this says nothing about others like them, so there is no interval.
LEAST_GROUPS = 10
USUAL_DISAGREEMENT = 0.2
CELLS_AT_ONCE = 5_000_000


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_resamples(cls, values: Floats) -> "Estimate":
        """The first value is that of the data itself, as in `resamples`."""
        value, known = float(values[0]), values[1:][np.isfinite(values[1:])]
        if not len(known):
            return cls(value, np.nan, np.nan)
        # With many rare labels, resamples of macro-F1 lie below it, so they are centred on it.
        ends = np.quantile(known, [ALPHA / 2, 1 - ALPHA / 2]) + value - known.mean()
        low, high = np.clip(ends, 0 if known.min() >= 0 else -1, 1)
        return cls(value, float(low), float(high))

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@lru_cache(maxsize=2)
def resamples(groups: int) -> Floats:
    """How often each group is drawn: once in the first row, then a row for each bootstrap sample.

    The draws are the same for every Condition, which makes their differences paired.
    """
    if groups < LEAST_GROUPS:
        return np.ones((1, groups))
    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(groups, size=groups), minlength=groups) for _ in range(RESAMPLES)
    )
    return np.array([np.ones(groups), *draws])


def share(successes: Floats, trials: Floats) -> Estimate:
    """A proportion from counts by group, with Wilson's interval.

    Trials of one group are not independent, so their number is divided by the design effect: the
    variance between groups over that of independent trials. With one trial a group it is 1.
    """
    total = trials.sum()
    if not total:
        return Estimate(np.nan, np.nan, np.nan)
    rate = successes.sum() / total
    if len(trials) < LEAST_GROUPS and trials.max() > 1:
        return Estimate(float(rate), np.nan, np.nan)
    if 0 < rate < 1:
        effect = max(1.0, ((successes - rate * trials) ** 2).sum() / (total * rate * (1 - rate)))
    else:
        effect = (trials**2).sum() / total
    return wilson(float(rate), float(total / effect))


def wilson(rate: float, trials: float) -> Estimate:
    """`trials` is an effective number, so it need not be whole."""
    low, high = proportion_confint(rate * trials, trials, ALPHA, method="wilson")
    return Estimate(rate, float(low), float(high))


def resampled(outcome: Outcome, objective: Objective) -> Floats:
    return objective(resamples(len(outcome.tallies)) @ outcome.tallies)


def difference(after: Outcome, before: Outcome, objective: Objective) -> Estimate:
    return Estimate.from_resamples(resampled(after, objective) - resampled(before, objective))


def p_value(after: Floats, before: Floats, objective: Objective) -> float:
    """A two-sided paired permutation test on two Conditions' tallies by group.

    If the two are equally good, swapping a group's answers between them changes nothing.
    """
    changes = after - before
    changes = changes[changes.any(axis=1)]
    first, second = after.sum(axis=0), before.sum(axis=0)
    observed = abs(objective(first) - objective(second))
    rng = np.random.default_rng(0)
    as_large = 0
    for part in np.array_split(range(SWAPS), SWAPS * max(changes.shape) // CELLS_AT_ONCE + 1):
        moved = rng.integers(2, size=(len(part), len(changes))) @ changes
        gaps = abs(objective(first - moved) - objective(second + moved))
        as_large += int((gaps >= observed - 1e-12).sum())
    return (as_large + 1) / (SWAPS + 1)


def corrected(p_values: list[float]) -> list[float]:
    """Holm's correction for the number of comparisons."""
    return list(multipletests(p_values, method="holm")[1]) if p_values else []


def detectable_difference(items: int) -> float:
    """Roughly the smallest gap in accuracy that a paired test finds four times in five."""
    return float(2.8 * np.sqrt(USUAL_DISAGREEMENT / items))

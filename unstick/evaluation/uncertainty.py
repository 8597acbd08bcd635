"""Intervals of proportions, and paired tests. The unit of both is a whole group of items."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit
from statsmodels.stats.proportion import proportion_confint

from unstick.objectives import Floats, Objective

ALPHA = 0.05
RESAMPLES = 1000
SWAPS = 10_000
# Resampling fewer than this says nothing about others like them, so there is no interval.
LEAST_GROUPS = 10
# Up to this many events, among at least that many trials, are as good as Poisson's.
FEW_EVENTS, MANY_TRIALS = 3, 30
USUAL_DISAGREEMENT = 0.2
CELLS_AT_ONCE = 5_000_000


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


@lru_cache(maxsize=2)
def resamples(groups: int) -> Floats:
    """How often each group is drawn: once in the first row, then a row for each bootstrap sample.

    The draws are the same at every call, which makes differences paired.
    """
    if groups < LEAST_GROUPS:
        return np.ones((1, groups))
    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(groups, size=groups), minlength=groups) for _ in range(RESAMPLES)
    )
    return np.array([np.ones(groups), *draws])


def share(successes: Floats, trials: Floats) -> Estimate:
    """A proportion from counts by group, with Wilson's interval."""
    total = trials.sum()
    if not total:
        return Estimate(np.nan, np.nan, np.nan)
    rate = successes.sum() / total
    if len(trials) < LEAST_GROUPS and trials.max() > 1:
        return Estimate(float(rate), np.nan, np.nan)
    return wilson(float(rate), float(total / design_effect(successes, trials)))


def design_effect(successes: Floats, trials: Floats) -> float:
    """How many trials are worth one independent trial, since those of a group are alike.

    It lies between 1 and the value for groups of copies, which is assumed where nothing varies.
    """
    successes, trials = successes[trials > 0], trials[trials > 0]
    total = trials.sum()
    rate, of_copies = successes.sum() / total, float((trials**2).sum() / total)
    if len(trials) < 2 or not 0 < rate < 1:
        return of_copies
    left_out = (successes.sum() - successes) / (total - trials)
    variance = (len(trials) - 1) * left_out.var() * student_factor(trials) ** 2
    return float(np.clip(variance * total / (rate * (1 - rate)), 1, of_copies))


def student_factor(sizes: Floats) -> float:
    """How much wider Student's interval is than the normal one, for groups of these sizes."""
    freedom = max(sizes.sum() ** 2 / (sizes**2).sum() - 1, 1)
    return float(stdtrit(freedom, 1 - ALPHA / 2) / ndtri(1 - ALPHA / 2))


def wilson(rate: float, trials: float) -> Estimate:
    """Wilson's interval. `trials` is an effective number, so it need not be whole.

    Close to 0 or 1, Wilson's interval stops short, so that end is Poisson's (Brown, Cai and
    DasGupta 2001).
    """
    low, high = proportion_confint(rate * trials, trials, ALPHA, method="wilson")

    def least(share: float) -> float:
        few = 0 < round(share * trials, 9) <= FEW_EVENTS and trials >= MANY_TRIALS
        return float(gammaincinv(share * trials, ALPHA) / trials) if few else 1.0

    return Estimate(rate, min(float(low), least(rate)), max(float(high), 1 - least(1 - rate)))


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
    """Holm's correction for their number. statsmodels' collects garbage, for half a second."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    return list(np.maximum.accumulate(scaled).clip(max=1)[order.argsort()])


def detectable_difference(items: int) -> float:
    """Roughly the smallest gap in accuracy that a paired test finds four times in five."""
    return float(2.8 * np.sqrt(USUAL_DISAGREEMENT / items))

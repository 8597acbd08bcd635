"""The Bayesian bootstrap (Rubin 1981), which gives the intervals of measures and their differences.

A small sample often shows no error of some kind, and no resample of it can then show one. So each
draw also weighs a few pseudo-items, as Jeffreys' prior does for a proportion. With rare labels or
few groups the draws still vary too little, so they are widened to the jackknife's error.
"""

from functools import lru_cache

import numpy as np
from scipy.special import gammaincinv

from unstick.evaluation.uncertainty import (
    ALPHA,
    LEAST_GROUPS,
    RESAMPLES,
    Estimate,
    design_effect,
    student_factor,
)
from unstick.objectives import COUNTS_A_LABEL, Floats, Objective, ratio, tally
from unstick.programs.predictions import Outcome

# The weight of all pseudo-items together, however many labels there are. Chosen by simulation.
PRIOR_ITEMS = 0.9
# With more groups than this, the jackknife leaves out several at a time.
MOST_LEFT_OUT = 200


class Bootstrap:
    """Weights for the groups of an Outcome's items. Other Outcomes of those items share them,
    which makes their differences paired.

    A measure of `weights @ sums by group + prior(n) @ n pseudo-items` has the shape that
    `estimate` takes, and so has a sum or difference of such measures.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.sizes = outcome.by_group(np.ones(len(outcome.table)))
        #: A row for the data itself, then the jackknife's rows, then the draws.
        self.weights = _weights(len(self.sizes))
        # Where a group's items are right or wrong together, so are the pseudo-items.
        self.effect = design_effect(outcome.by_group(outcome.right.mean(axis=1)), self.sizes)

    def prior(self, pseudo_items: int) -> Floats:
        """The pseudo-items' weights for each row of `weights`: without the prior, then with it."""
        weights = np.zeros((2, len(self.weights), pseudo_items))
        weights[1, -RESAMPLES:] = self.effect * _prior_weights(pseudo_items)
        return weights

    def tallies(self, outcome: Outcome, opposite: bool = False) -> Floats:
        """The tallies under each weighting. `opposite` swaps the right and wrong pseudo-items."""
        right, wrong = _pseudo_items(outcome)
        pseudo = np.vstack([wrong, right] if opposite else [right, wrong])
        return np.asarray(self.weights @ outcome.tallies + self.prior(len(pseudo)) @ pseudo)

    def mean(self, sums: Floats) -> Floats:
        """A score's mean under each weighting, from its sums by group. Pseudo-items get 1 or 0."""
        ones, zeros = np.moveaxis(self.prior(2), -1, 0)
        return ratio(self.weights @ sums + ones, self.weights @ self.sizes + ones + zeros)

    def gain(self, after: Outcome, before: Outcome, objective: Objective) -> Floats:
        """The paired gain under each weighting. Two Conditions disagree on every pseudo-item."""
        if after.table.equals(before.table):
            return np.zeros((2, len(self.weights)))
        return objective(self.tallies(after)) - objective(self.tallies(before, opposite=True))

    def estimate(self, values: Floats, least: float = 0.0, most: float = 1.0) -> Estimate:
        """The value and 95% interval of a measure that runs from `least` to `most`."""
        value = float(values[0, 0])
        if len(self.sizes) < LEAST_GROUPS or np.isnan(value):
            return Estimate(value, np.nan, np.nan)
        left_out = values[0, 1:-RESAMPLES]
        left_out = left_out[np.isfinite(left_out)]
        plain, with_prior = values[:, -RESAMPLES:]
        variance, bias = (len(left_out) - 1) * np.array([left_out.var(), left_out.mean() - value])
        error = np.sqrt(variance + bias**2) * student_factor(self.sizes)
        spread, middle = with_prior.std(), np.median(with_prior)
        widening = error / spread if error > spread > 1e-9 else 1.0
        # With many rare labels the draws lie off the value. Mere skew has it between these two.
        offset = np.median([0, plain.mean() - value, np.median(plain) - value])
        draws = middle + widening * (with_prior - middle) - offset
        low, high = np.clip(np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2]), least, most)
        return Estimate(value, min(float(low), value), max(float(high), value))


def difference(after: Outcome, before: Outcome, objective: Objective) -> Estimate:
    """The paired difference in the objective, with its interval."""
    bootstrap = Bootstrap(after)
    return bootstrap.estimate(bootstrap.gain(after, before, objective), least=-1)


@lru_cache(maxsize=2)
def _weights(groups: int) -> Floats:
    blocks = min(groups, MOST_LEFT_OUT)
    kept = np.arange(groups) % blocks != np.arange(blocks)[:, None]
    drawn = np.random.default_rng(0).exponential(size=(RESAMPLES, groups))
    return np.vstack([np.ones(groups), kept, drawn])


@lru_cache(maxsize=4)
def _prior_weights(pseudo_items: int) -> Floats:
    """Even steps of a gamma distribution, shuffled, since its long tail makes draws noisy."""
    steps = gammaincinv(PRIOR_ITEMS / pseudo_items, (np.arange(RESAMPLES) + 0.5) / RESAMPLES)
    return np.random.default_rng(1).permuted(np.tile(steps[:, None], pseudo_items), axis=0)


def _pseudo_items(outcome: Outcome) -> tuple[Floats, Floats]:
    """The tallies of an item of each gold label, answered rightly and answered wrongly."""
    occurs = outcome.gold.any(axis=0)
    gold = np.eye(len(outcome.gold.T))[occurs | ~occurs.any()]
    if not outcome.multilabel:
        others = (occurs - gold) / max(len(gold) - 1, 1)
        return tally(gold, gold), tally(gold, others)
    # Each is one decision, about a label that applies or one that does not.
    own_label = np.tile(gold, (2, COUNTS_A_LABEL))
    gold = np.vstack([gold, np.zeros_like(gold)])
    return tally(gold, gold) * own_label, tally(gold, 1 - gold) * own_label

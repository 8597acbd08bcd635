"""The corrected outcome of prediction-powered inference, and the interval of its mean.

A logistic regression on the coded rows turns the annotator's probabilities into an expected outcome
for every row. Each coded row then adds its own error, divided by its chance of being coded. So the
result is right on average however poor the annotator, and more precise the better it is
(Angelopoulos et al. 2023; Egami et al. 2023).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, ndtri

from unstick.evaluation.uncertainty import ALPHA, Estimate, wilson
from unstick.objectives import Floats

# The precision of a normal prior on each standardised slope, which tames a perfect annotator.
PENALTY = 0.5
NEWTON_STEPS, WIDEST_SHIFT = 60, 60.0


@dataclass(frozen=True)
class Coded:
    """The coded rows: their positions, their outcome from 0 to 1, and their chances."""

    at: NDArray[np.intp]
    truth: Floats
    chances: Floats

    def among(self, rows: NDArray[np.intp]) -> Self:
        """Those that are among these rising positions, and their places there."""
        kept = np.isin(self.at, rows)
        return type(self)(rows.searchsorted(self.at[kept]), self.truth[kept], self.chances[kept])

    def alone(self) -> Estimate:
        """Their weighted mean. Unequal weights count as fewer labels (Kish's effective size)."""
        weights = 1 / self.chances
        mean = float(np.average(self.truth, weights=weights))
        return wilson(mean, float(weights.sum() ** 2 / (weights**2).sum()))


@dataclass(frozen=True)
class Correction:
    """An outcome's expected log-odds for every row, and the coded rows that correct it."""

    log_odds: Floats
    coded: Coded
    #: How far each coded row pulls its own expected outcome.
    leverage: Floats

    @classmethod
    def fit(cls, evidence: Floats, coded: Coded) -> Self:
        """`evidence` has a column for each thing that is known of every row."""
        own, weights = evidence[coded.at], 1 / coded.chances / np.mean(1 / coded.chances)
        varies = np.ptp(own, axis=0) > 1e-9
        centre, scale = own.mean(axis=0), np.where(varies, own.std(axis=0), np.inf)
        design = np.c_[np.ones(len(own)), (own - centre) / scale]
        penalty = np.diag([1e-6, *[PENALTY] * len(scale)])
        fitted = logistic(design, coded.truth, weights, penalty)
        assert fitted is not None, "With a penalty, there is always a solution."
        slopes = weights * _variance(design @ fitted)
        inverse = np.linalg.inv(design.T * slopes @ design + penalty)
        leverage = slopes * (design @ inverse * design).sum(axis=1)
        per_unit = fitted[1:] / scale
        return cls(evidence @ per_unit + fitted[0] - centre @ per_unit, coded, leverage)

    @property
    def errors(self) -> Floats:
        return np.asarray(self.coded.truth - expit(self.log_odds[self.coded.at]))

    def outcome(self, left_out: bool = False) -> Floats:
        """For every row. With `left_out`, an error is as large as in a fit without its row."""
        errors = self.errors / (1 - self.leverage * left_out)
        outcome = expit(self.log_odds)
        outcome[self.coded.at] += errors / self.coded.chances
        return np.asarray(outcome)

    def mean(self) -> Estimate:
        """The outcome's mean over these very rows, with a score interval.

        Each end is the mean from which the estimate would be 1.96 standard errors away, were all
        log-odds shifted to give it. With no evidence, that is Wilson's interval.
        """
        value, own = float(self.outcome().mean()), self.log_odds[self.coded.at]
        weights = 1 / self.coded.chances / len(self.log_odds)
        squares = weights**2 * (1 - self.coded.chances)
        # The errors may be larger than the regression expects, as where they differ by group.
        seen, expected = (
            squares @ (self.errors / (1 - self.leverage)) ** 2,
            squares @ _variance(own),
        )
        inflation = max(float(seen / expected), 1) if expected else 0
        # Where the coded rows are unlike the rest, the regression is trusted beyond what they show.
        said = expit(own)
        unlike = (expit(self.log_odds).mean() - np.average(said, weights=weights)) ** 2
        beyond = unlike / (np.cov(said, aweights=weights) + 1e-12) * squares.sum() / 4

        def moved(shift: float) -> float:
            return float(weights @ (expit(own + shift) - expit(own)))

        def excess(shift: float) -> float:
            # Towards 0 or 1 the variance shrinks, which would make a score interval stop short.
            variance = max(float(squares @ _variance(own + shift * part)) for part in (0.7, 1))
            variance = beyond + inflation * variance
            return abs(moved(shift)) - float(ndtri(1 - ALPHA / 2) * np.sqrt(variance))

        ends = (-WIDEST_SHIFT, WIDEST_SHIFT)
        shifts = (brentq(excess, 0, end) if excess(end) > 0 else end for end in ends)
        return Estimate(*np.clip([value, *(value + moved(s) for s in shifts)], 0, 1).tolist())


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Of two independent means, with the interval that joins theirs (Newcombe 1998)."""
    gap = first.value - second.value
    down = np.hypot(first.value - first.low, second.high - second.value)
    up = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(gap, float(gap - down), float(gap + up))


def logistic(design: Floats, outcome: Floats, weights: Floats, penalty: Floats) -> Floats | None:
    """A logistic regression's coefficients, or None if they grow without end.

    The libraries refuse or clip an outcome beyond 0 and 1, as a corrected one is.
    """

    def loss(values: Floats) -> float:
        odds = design @ values
        return float(
            weights @ (np.logaddexp(0, odds) - outcome * odds) + values @ penalty @ values / 2
        )

    values = np.zeros(design.shape[1])
    for _ in range(NEWTON_STEPS):
        odds, before = design @ values, loss(values)
        slope = design.T @ (weights * (expit(odds) - outcome)) + penalty @ values
        step = np.linalg.lstsq(design.T * (weights * _variance(odds)) @ design + penalty, slope)[0]
        if np.abs(design @ step).max() < 1e-6:
            return values - step if np.abs(slope).max() < 1e-3 * weights.sum() else None
        while loss(values - step) > before + 1e-9 * abs(before):
            step /= 2
        values = values - step
    return None


def _variance(log_odds: Floats) -> Floats:
    return np.asarray(expit(log_odds) * expit(-log_odds))

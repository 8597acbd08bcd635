"""Krippendorff's alpha and Cohen's kappa, with intervals from a Bayesian bootstrap of the items.

Items with the same votes are weighted together, so a million cost little more than a thousand.
Where they come in groups, `effect` is the design effect: how many are worth one independent item.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from unstick.evaluation.bootstrap import PRIOR_ITEMS
from unstick.evaluation.uncertainty import ALPHA, LEAST_GROUPS, RESAMPLES, Estimate
from unstick.objectives import Floats, ratio

UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def alpha(
    labels: pd.Series, scale: Sequence[str] = (), effect: float = 1.0
) -> tuple[Estimate, int]:
    """Alpha of labels that are indexed by item, and how many items have two or more.

    It is ordinal on a `scale`, and otherwise nominal.
    """
    labels = labels[labels.index.duplicated(keep=False)]
    (codes, values), (items, names) = _codes(labels, scale), pd.factorize(labels.index)
    if labels.nunique() < 2:
        return UNDEFINED, len(names)
    counts = sparse.csr_array((np.ones(len(codes)), (items, codes)), (len(names), values))
    # Equal rows have equal sums of random numbers.
    lots = counts @ np.random.default_rng(0).random(values)
    _, first, sizes = np.unique(lots, return_index=True, return_counts=True)
    one, other = (sparse.eye_array(values, format="csr")[own] for own in _pseudo_pairs(codes))
    kinds = sparse.vstack([counts[first], one + other]).tocsr()
    votes = kinds.sum(axis=1)

    def coefficient(weights: Floats) -> Floats:
        totals = weights @ kinds
        total = totals.sum(axis=1)
        if scale:
            ranks = totals.cumsum(axis=1) - totals / 2
            within = votes * (ranks**2 @ kinds.T) - (ranks @ kinds.T) ** 2
            between = total * (totals * ranks**2).sum(axis=1) - (totals * ranks).sum(axis=1) ** 2
        else:
            within = votes**2 - kinds.power(2).sum(axis=1)
            between = total**2 - (totals**2).sum(axis=1)
        return 1 - ratio((weights * within / (votes - 1)).sum(axis=1), between / (total - 1))

    return _estimate(coefficient, sizes, one.shape[0], effect), len(names)


def kappa(
    first: pd.Series, second: pd.Series, scale: Sequence[str] = (), effect: float = 1.0
) -> tuple[Estimate, int]:
    """Kappa of two coders' labels, each indexed by item, and how many items they share.

    On a `scale` it has quadratic weights.
    """
    shared = first.index.intersection(second.index)
    both = pd.concat([first.loc[shared], second.loc[shared]])
    if both.nunique() < 2:
        return UNDEFINED, len(shared)
    codes, values = _codes(both, scale)
    pairs, sizes = np.unique(
        np.ravel_multi_index(np.split(codes, 2), (values,) * 2), return_counts=True
    )
    pseudo = _pseudo_pairs(codes)
    one, other = np.hstack([np.divmod(pairs, values), pseudo])
    sides = [sparse.eye_array(values, format="csr")[own] for own in (one, other)]
    steps = np.subtract.outer(*[np.arange(values)] * 2)
    distances = steps**2 if scale else 1.0 * (steps != 0)

    def coefficient(weights: Floats) -> Floats:
        ours, theirs = (weights @ side for side in sides)
        by_chance = (ours @ distances * theirs).sum(axis=1) / weights.sum(axis=1)
        return 1 - ratio(weights @ distances[one, other], by_chance)

    return _estimate(coefficient, sizes, pseudo.shape[1], effect), len(shared)


def _codes(labels: pd.Series, scale: Sequence[str]) -> tuple[np.ndarray, int]:
    values = pd.Index(list(scale) or sorted(labels.unique()))
    return values.get_indexer(labels), len(values)


def _pseudo_pairs(codes: np.ndarray) -> np.ndarray:
    """For each label, two votes that agree and two that do not, as a small sample may not show."""
    used = np.unique(codes)
    return np.array([np.tile(used, 2), [*used, *used[1:], used[-2]]])


def _estimate(
    coefficient: Callable[[Floats], Floats], sizes: np.ndarray, pseudo: int, effect: float
) -> Estimate:
    """`coefficient` takes rows of weights: for each kind of item, and then each pseudo-item."""
    value = float(coefficient(np.r_[sizes, np.zeros(pseudo)][None])[0])
    if sizes.sum() < LEAST_GROUPS:
        return Estimate(value, np.nan, np.nan)
    shapes = np.r_[sizes / effect, np.full(pseudo, PRIOR_ITEMS / pseudo)]
    draws = coefficient(
        np.random.default_rng(0).gamma(shapes, effect, size=(RESAMPLES, len(shapes)))
    )
    low, high = np.nanquantile(draws, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(value, min(float(low), value), max(float(high), value))

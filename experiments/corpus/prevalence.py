"""One label's share of a corpus, by prediction-powered inference with power tuning.

The estimate is the sample's share, plus λ times the gap between the predicted shares of the corpus
and of the sample (Angelopoulos, Duchi and Zrnic 2023). With yes-or-no predictions and the λ of
least variance, that equals the sample's rates among the predicted-yes and the predicted-no rows,
weighted by their shares of the corpus. Its interval is the Bayesian bootstrap's, with Jeffreys'
prior, which keeps its coverage for a rare label where the usual normal interval does not.
"""

import numpy as np
from numpy.typing import NDArray

from unstick.programs.counts import Flags, Floats, ratio
from unstick.programs.uncertainty import ALPHA, Estimate

# What the annotator said of a row. UNKNOWN is no usable answer, or a text that it was trained on.
NO, YES, UNKNOWN = range(3)
DRAWS = 4000


def weighted_share(truth: Flags, weights: Floats) -> Estimate:
    """From human labels alone."""
    rate = float(np.average(truth, weights=weights))
    return _with_interval(rate, _drawn_rates(truth, np.zeros(len(truth), int), weights)[0])


def powered_share(
    truth: Flags, said: NDArray[np.intp], weights: Floats, corpus: Floats
) -> Estimate:
    """`corpus` counts the rows of the whole corpus by what the annotator said of them."""
    coded, true = (np.bincount(said, weights * rows, UNKNOWN + 1) for rows in (1, truth))
    rates = ratio(true, coded)
    if not rates[YES] > rates[NO]:
        # λ is 0: the sample shows no sign that the predictions help.
        return weighted_share(truth, weights)
    shares = corpus / corpus.sum()
    value = shares @ np.nan_to_num(rates, nan=true.sum() / coded.sum())
    return _with_interval(float(value), shares @ _drawn_rates(truth, said, weights))


def _drawn_rates(truth: Flags, said: NDArray[np.intp], weights: Floats) -> Floats:
    """Draws of the label's rate among the rows of which each thing was said."""
    rng = np.random.default_rng(0)
    sizes, stratum = np.unique(weights, return_inverse=True)
    counts = np.zeros((len(sizes), 2, UNKNOWN + 1, 1))
    np.add.at(counts, (stratum, truth.astype(int), said), 1)
    # The prior's half rows weigh as much as the sample's rows do for most of the corpus. A kind of
    # row that the sample has only from a small group may be quite different in a large one.
    totals = np.average(weights, weights=weights) * rng.gamma(0.5, size=(2, UNKNOWN + 1, DRAWS))
    for weight, own in zip(sizes, counts, strict=True):
        drawn = rng.gamma(own, size=totals.shape)
        # How many rows a group has is known, so only their kinds vary.
        totals += weight * own.sum() * drawn / drawn.sum(axis=(0, 1))
    return np.asarray(totals[1] / totals.sum(axis=0))


def _with_interval(value: float, draws: Floats) -> Estimate:
    low, high = np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(value, min(float(low), value), max(float(high), value))

"""One label's share of a corpus, by prediction-powered inference with power tuning.

The estimate is the sample's share, plus λ times the gap between the predicted shares of the corpus
and of the sample (Angelopoulos, Duchi and Zrnic 2023). With yes-or-no predictions and the λ of
least variance, that equals the sample's rates among the predicted-yes and the predicted-no rows,
weighted by their shares of the corpus. Its interval is a Bayesian bootstrap's, which keeps its
coverage for a rare label and for unequal weights, where the usual normal interval does not.
"""

import numpy as np
from numpy.typing import NDArray

from unstick.evaluation.uncertainty import ALPHA, Estimate, wilson
from unstick.objectives import Flags, Floats, ratio

# What the annotator said of a row. UNKNOWN is no usable answer, or a text that it was trained on.
NO, YES, UNKNOWN = range(3)
DRAWS = 2000
# Pseudo-rows without and with the label, for an interval's lower end. Jeffreys' prior has half a
# row of each, which lifts that end above a share that is very small. The upper end swaps them.
PRIOR_ROWS = (0.65, 0.35)


def weighted_share(truth: Flags, weights: Floats) -> Estimate:
    """A label's share in a weighted sample, with Wilson's interval.

    From human labels alone. Unequal weights count as fewer labels (Kish's effective size).
    """
    rate = float(np.average(truth, weights=weights))
    return wilson(rate, float(weights.sum() ** 2 / (weights**2).sum()))


def powered_share(
    truth: Flags, said: NDArray[np.intp], weights: Floats, corpus: Floats
) -> Estimate:
    """A label's share of the corpus, by prediction-powered inference.

    `corpus` counts the rows of the whole corpus by what the annotator said of them.
    """
    sizes, stratum = np.unique(weights, return_inverse=True)
    counts = np.zeros((len(sizes), 2, UNKNOWN + 1, 1))
    np.add.at(counts, (stratum, truth.astype(int), said), 1)
    false, true = np.tensordot(sizes, counts[..., 0], 1)
    rates, alone = ratio(true, false + true), weighted_share(truth, weights)
    if not rates[YES] > rates[NO]:
        # λ is 0: the sample shows no sign that the predictions help.
        return alone
    shares, rng = corpus / corpus.sum(), np.random.default_rng(0)
    value = float(shares @ np.nan_to_num(rates, nan=alone.value))

    drawn = np.zeros((2, UNKNOWN + 1, DRAWS))
    for weight, own in zip(sizes, counts, strict=True):
        # How many rows a group has is known, so only their kinds vary.
        kinds = rng.gamma(own, size=drawn.shape)
        drawn += weight * own.sum() * kinds / kinds.sum(axis=(0, 1))

    def end(prior: tuple[float, ...], quantile: float) -> float:
        # A kind of row that was coded only in a small group may differ in a large one, so a
        # pseudo-row weighs as much as the coded rows that stand for most of the corpus.
        pseudo = rng.gamma(np.reshape(prior, (2, 1, 1)), size=drawn.shape)
        totals = drawn + np.average(weights, weights=weights) * pseudo
        return float(np.quantile(shares @ (totals[1] / totals.sum(axis=0)), quantile))

    low, high = end(PRIOR_ROWS, ALPHA / 2), end(PRIOR_ROWS[::-1], 1 - ALPHA / 2)
    return Estimate(value, min(low, value), max(high, value))

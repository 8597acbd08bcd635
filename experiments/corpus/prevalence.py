"""One label's share of a corpus, by prediction-powered inference with power tuning.

The estimate is the sample's share, plus λ times the gap between the predicted shares of the corpus
and of the sample (Angelopoulos, Duchi and Zrnic 2023). With yes-or-no predictions and the λ of
least variance, that equals the sample's rates among the predicted-yes and the predicted-no rows,
weighted by their shares of the corpus. In that form it takes Wilson's intervals, which keep their
coverage for a rare label where the usual normal interval does not.
"""

import numpy as np
from numpy.typing import NDArray

from unstick.programs.counts import Flags, Floats
from unstick.programs.uncertainty import Estimate, wilson

# What the annotator said of a row. UNKNOWN is no usable answer, or a text that it was trained on.
NO, YES, UNKNOWN = range(3)


def weighted_share(truth: Flags, weights: Floats) -> Estimate:
    """From human labels alone. Unequal weights count as fewer labels (Kish's effective size)."""
    rate = float(np.average(truth, weights=weights))
    return wilson(rate, float(weights.sum() ** 2 / (weights**2).sum()))


def powered_share(
    truth: Flags, said: NDArray[np.intp], weights: Floats, corpus: Floats
) -> Estimate:
    """`corpus` counts the rows of the whole corpus by what the annotator said of them."""

    def estimate(cell: int) -> Estimate | None:
        rows = said == cell
        return weighted_share(truth[rows], weights[rows]) if rows.any() else None

    no, yes, unknown = map(estimate, (NO, YES, UNKNOWN))
    if not (no and yes and yes.value > no.value):
        # λ is 0: the sample shows no sign that the predictions help.
        return weighted_share(truth, weights)
    if not unknown:
        # The sample has none of these rows, so they could be anything.
        unknown = Estimate(weighted_share(truth, weights).value, 0.0, 1.0)
    parts = np.array([(part.value, part.low, part.high) for part in (no, yes, unknown)])
    shares = corpus / corpus.sum()
    value = float(shares @ parts[:, 0])
    below, above = (np.linalg.norm(shares * (parts[:, end] - parts[:, 0])) for end in (1, 2))
    return Estimate(value, value - float(below), value + float(above))

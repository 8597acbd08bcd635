"""Where a cascade's cheap classifier must pass a text on, for the loss to stay within a bound."""

import numpy as np

from unstick.evaluation.uncertainty import resamples
from unstick.objectives import Floats, Objective, tally
from unstick.programs.rule import Rule

SHARES = np.arange(0.9, -0.01, -0.025).clip(0)
RESAMPLES = 200


def deferral_margin(
    cheap: Floats, strong: Floats, rule: Rule, objective: Objective, max_loss: float
) -> float:
    """The narrowest margin, in log-odds from the cut, within which the strong Program must label.

    Both give probabilities for rows that the cheap one did not learn from. The strong one's stand
    in for gold labels, so its own choice is the best there is. Margins are tried from the widest,
    for as long as the loss's one-sided 95% bound is within `max_loss`.
    """
    # So few rows could hide the loss of one item in that many.
    allowed, margin = max_loss - 1 / len(strong), np.inf
    weights, gaps = resamples(len(strong))[:RESAMPLES], rule.gaps(cheap)
    best = tally(strong, rule.choose(strong))
    changes, totals = tally(strong, rule.choose(cheap)) - best, weights @ best
    for narrower in np.quantile(gaps, SHARES) * (SHARES > 1e-9):
        changed = (gaps >= narrower) & changes.any(axis=1)
        losses = objective(totals) - objective(totals + weights[:, changed] @ changes[changed])
        if np.quantile(losses, 0.95) >= allowed:
            break
        margin = narrower
    return float(margin)

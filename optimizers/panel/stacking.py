"""Stacking: a logistic regression over the out-of-fold scores of several sources."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from unstick.objectives import Flags, Floats
from unstick.optimizers.panel.probes import Evidence, label_rates
from unstick.programs.predictions import Scores
from unstick.programs.program import Arrays
from unstick.programs.rule import Rule
from unstick.programs.trained.readout import Readout, as_probabilities, log_losses

#: The source that is the Model's own answer. Until the labels say otherwise, it alone is trusted.
ANSWER = "the model's answer"
# The precisions of normal priors on a source's weight, and on a label's log-odds.
WEIGHT_PRIOR, BIAS_PRIOR = 1.0, 2.0
SUREST = 1e-6


@dataclass(frozen=True)
class Stack:
    """A fitted combination of sources."""

    readout: Readout
    #: For the training rows, from their out-of-fold scores.
    probabilities: Floats
    losses: Floats
    weights: dict[str, float]


def standardised(name: str, log_odds: Floats) -> Evidence:
    """The Model's answers about the labels themselves, freed of their bias and scale."""
    centre = log_odds.mean(axis=0)
    scale = (log_odds - centre).std() + 1e-6
    weights = {name: np.eye(len(centre)) / scale}
    return Evidence((log_odds - centre) / scale, weights, -centre / scale)


def stack(
    sources: Mapping[str, Evidence],
    gold: Flags | Floats,
    multilabel: bool,
    row_weights: Floats | None = None,
) -> Stack:
    """One weight a source, shared by all labels and never negative, and one bias a label.

    Each source alone is among the combinations, so none of them fits these rows better.
    """
    rates, count = label_rates(gold), len(sources)
    base = logit(rates) if multilabel else np.log(rates)
    each = np.ones(len(gold)) if row_weights is None else row_weights
    # The last column lets the combination play the labels' rates up or down.
    columns = [*(source.scores for source in sources.values()), np.broadcast_to(base, gold.shape)]
    scores = np.stack(columns, axis=-1)
    prior = np.array([*(name == ANSWER for name in sources), 1, *0 * base], dtype=float)
    precision = np.array([WEIGHT_PRIOR] * count + [BIAS_PRIOR] * (1 + len(base)))

    def predict(values: Floats) -> Floats:
        return as_probabilities(scores @ values[: count + 1] + values[count + 1 :], multilabel)

    def loss(values: Floats) -> tuple[float, Floats]:
        probabilities, pull = predict(values), precision * (values - prior)
        errors = (probabilities - gold) * each[:, None]
        slopes = np.concatenate([np.tensordot(errors, scores, 2), errors.sum(axis=0)])
        fit = each @ log_losses(probabilities, gold, multilabel)
        return float(fit + pull @ (values - prior) / 2), slopes + pull

    bounds = [(0, None)] * count + [(None, None)] * (1 + len(base))
    found = minimize(loss, prior, jac=True, bounds=bounds).x
    weights = dict(zip(sources, map(float, found), strict=False))
    bias = found[count] * base + found[count + 1 :]
    combined: Arrays = {}
    for name, weight in weights.items():
        bias = bias + weight * sources[name].bias
        for block, matrix in sources[name].weights.items():
            combined[block] = (weight * matrix).astype(np.float32)
    probabilities = predict(found)
    losses = log_losses(probabilities, gold, multilabel)
    return Stack(Readout(combined, bias, multilabel), probabilities, losses, weights)


def calibrate(
    scores: Scores, gold: Flags, multilabel: bool, weights: Floats | None = None
) -> Stack:
    """A prompt's probabilities with their bias and scale fitted to these labels."""
    margins = Rule(multilabel).margins(scores.probabilities.clip(SUREST, 1 - SUREST))
    # An invalid answer favours no label.
    margins[~scores.valid] = margins[scores.valid].mean(axis=0) if scores.valid.any() else 0
    return stack({ANSWER: standardised(ANSWER, margins)}, gold, multilabel, weights)

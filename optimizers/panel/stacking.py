"""Combining evidence: a ridge regression for each source, and a logistic regression over those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from unstick.objectives import Flags, Floats
from unstick.programs.program import Arrays
from unstick.programs.trained.readout import Block, Readout, as_probabilities

PENALTIES = (0.5, 1.5, 5.0)
# The kernel's size is the square of this. Rows beyond it still fit the combination and the rule.
MOST_RIDGE_ROWS = 4000
# The Model's own answers count as this many labels, which is what decides when labels are few.
PRIOR_LABELS = 20


@dataclass(frozen=True)
class Evidence:
    """Out-of-fold scores by item and label, and the linear map that gives them for new items."""

    scores: Floats
    weights: Arrays
    bias: Floats


def fit_ridge(blocks: Mapping[str, Block], gold: Flags, folds: NDArray[np.intp]) -> Evidence:
    """A kernel ridge regression, in whose kernel each block of features counts alike."""
    rate = _rates(gold)
    targets = (gold - rate) / np.sqrt(rate * (1 - rate))
    kept = min(len(gold), MOST_RIDGE_ROWS)
    scaled, centres, scales = {}, {}, {}
    for name, block in blocks.items():
        if sparse.issparse(block):
            scaled[name], centres[name], scales[name] = block, np.zeros(block.shape[1]), np.ones(1)
        else:
            centres[name] = block.mean(axis=0)
            scales[name] = (block.std(axis=0) + 1e-6) * np.sqrt(block.shape[1])
            scaled[name] = (block - centres[name]) / scales[name]
    kernel = np.mean([_dense(block @ block[:kept].T) for block in scaled.values()], axis=0)

    def duals(rows: NDArray[np.intp], penalty: float) -> Floats:
        ridge = KernelRidge(alpha=penalty, kernel="precomputed")
        return np.asarray(ridge.fit(kernel[np.ix_(rows, rows)], targets[rows]).dual_coef_)

    def out_of_fold(penalty: float) -> Floats:
        scores = np.zeros(gold.shape)
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds[:kept] != fold)
            scores[folds == fold] = kernel[np.ix_(folds == fold, rows)] @ duals(rows, penalty)
        return scores

    tried = {penalty: out_of_fold(penalty) for penalty in PENALTIES}
    penalty = min(tried, key=lambda penalty: float(((tried[penalty] - targets) ** 2).sum()))
    dual = duals(np.arange(kept), penalty) / len(blocks)
    weights = {
        name: (block[:kept].T @ dual) / scales[name][:, None] for name, block in scaled.items()
    }
    bias = -np.sum([centres[name] @ weights[name] for name in weights], axis=0)
    return Evidence(tried[penalty], weights, bias)


def standardised(name: str, log_odds: Floats) -> Evidence:
    """The Model's answers about the labels themselves, freed of their bias and scale."""
    centre = log_odds.mean(axis=0)
    scale = (log_odds - centre).std() + 1e-6
    weights = {name: np.eye(len(centre)) / scale}
    return Evidence((log_odds - centre) / scale, weights, -centre / scale)


@dataclass(frozen=True)
class Stack:
    readout: Readout
    #: The training rows' probabilities, from out-of-fold scores.
    probabilities: Floats
    weights: dict[str, float]
    loss: float


def stack(
    sources: Mapping[str, Evidence], gold: Flags, multilabel: bool, trusted: Sequence[str] = ()
) -> Stack:
    """One weight a source, shared by all labels. A source that would count against its own
    scores is noise, and is left out. `trusted` names the Model's own answers."""
    base = logit(_rates(gold))
    names = list(sources)
    truth, importance = gold.astype(float), 1.0
    if own := [sources[name].scores for name in trusted if name in sources]:
        lean = PRIOR_LABELS / (PRIOR_LABELS + len(gold))
        truth = (1 - lean) * truth + lean * expit(base + 1.5 * np.mean(own, axis=0))
    if gold.shape[1] == 2 and not multilabel:
        importance = 0.5  # The two labels' rows mirror each other.

    while True:
        columns = [np.broadcast_to(base, gold.shape) * 10, *(sources[n].scores for n in names)]
        features = np.stack([column.ravel() for column in columns], axis=1)
        regression = LogisticRegression(C=1.0).fit(
            np.vstack([features, features]),
            np.repeat([1, 0], len(features)),
            importance * np.concatenate([truth.ravel(), 1 - truth.ravel()]),
        )
        of_base, *found = regression.coef_[0]
        if min(found, default=0) >= 0:
            break
        del names[int(np.argmin(found))]

    weights = dict(zip(names, map(float, found), strict=True))
    bias = regression.intercept_[0] + 10 * of_base * base
    combined: Arrays = {}
    for name, weight in weights.items():
        bias = bias + weight * sources[name].bias
        for block, matrix in sources[name].weights.items():
            combined[block] = (combined.get(block, 0) + weight * matrix).astype(np.float32)
    odds = regression.decision_function(features).reshape(gold.shape)
    loss = log_loss(gold.ravel(), expit(odds).ravel(), labels=[False, True])
    readout = Readout(combined, bias, multilabel)
    return Stack(readout, as_probabilities(odds, multilabel), weights, loss)


def _rates(gold: Flags) -> Floats:
    return np.asarray((gold.sum(axis=0) + 0.5) / (len(gold) + 1))


def _dense(product: Block) -> Floats:
    return np.asarray(product.toarray() if sparse.issparse(product) else product, dtype=np.float32)

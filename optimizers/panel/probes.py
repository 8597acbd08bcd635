"""Linear probes: a classifier on each block of features, with its out-of-fold scores."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import safe_sparse_dot

from unstick.objectives import Flags, Floats
from unstick.programs.program import Arrays
from unstick.programs.trained.readout import Block

FOLDS = 10
PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
# A kernel grows with the square of its rows, so more are fitted in parts, which are averaged.
ROWS_A_KERNEL = 3000
# With this many labels, a ridge regression lets some mask others (Hastie et al. 2009, section 4.2).
MANY_LABELS = 8
LOGISTIC_FOLDS, LOGISTIC_PENALTY = 5, 0.05


@dataclass(frozen=True)
class Evidence:
    """Out-of-fold scores by item and label, and the linear map that gives them for new items."""

    scores: Floats
    weights: Arrays
    bias: Floats


def fit_probes(
    blocks: Mapping[str, Block], gold: Flags | Floats, folds: NDArray[np.intp], multilabel: bool
) -> dict[str, Evidence]:
    """One for each block. `gold` may hold probabilities."""
    is_many = not multilabel and len(np.unique(gold.argmax(axis=1))) >= MANY_LABELS
    probes = {}
    for name, block in blocks.items():
        centre, scale, fit = np.zeros(block.shape[1]), np.ones(1), _ridge
        if not sparse.issparse(block):
            centre, scale = block.mean(axis=0), (block.std(axis=0) + 1e-6) * block.shape[1] ** 0.5
            block, fit = (block - centre) / scale, _logistic if is_many else _ridge
        scores, weights = fit(block, gold, folds)
        spread = scores.std() + 1e-9
        weights = weights / (scale[:, None] * spread)
        probes[name] = Evidence(scores / spread, {name: weights}, -centre @ weights)
    return probes


def _ridge(block: Block, gold: Flags | Floats, folds: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The out-of-fold scores and the weights, at the penalty that is best out of fold."""
    rate = label_rates(gold)
    targets = (gold - rate) / np.sqrt(rate * (1 - rate))
    duals, residuals = np.zeros(gold.shape), np.zeros(gold.shape)
    parts = -(-len(gold) // ROWS_A_KERNEL)
    for rows in (slice(start, None, parts) for start in range(parts)):
        kernel = safe_sparse_dot(block[rows], block[rows].T, dense_output=True)
        fits = (_solve(kernel, targets[rows], folds[rows], penalty) for penalty in PENALTIES)
        duals[rows], residuals[rows] = min(fits, key=lambda fit: float((fit[1] ** 2).sum()))
    return targets - residuals, block.T @ duals / parts


def _logistic(block: Block, gold: Flags | Floats, folds: NDArray[np.intp]) -> tuple[Floats, Floats]:
    def weights(rows: Flags) -> Floats:
        regression = LogisticRegression(alpha=LOGISTIC_PENALTY, max_iter=300)
        # With few rows to a label, scikit-learn warns that the labels may be numbers.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            regression.fit(block[rows], gold[rows].argmax(axis=1))
        found = np.zeros((block.shape[1], gold.shape[1]))
        # Of two classes, only the second has weights.
        found[:, regression.classes_[-len(regression.coef_) :]] = regression.coef_.T
        return found

    scores, folds = np.zeros(gold.shape), folds % LOGISTIC_FOLDS
    for held in (folds == fold for fold in np.unique(folds)):
        scores[held] = block[held] @ weights(~held)
    return scores, weights(folds >= 0)


def label_rates(gold: Flags | Floats) -> Floats:
    return np.asarray((gold.sum(axis=0) + 0.5) / (len(gold) + 1))


def _solve(
    kernel: Floats, targets: Floats, folds: NDArray[np.intp], penalty: float
) -> tuple[Floats, Floats]:
    """The dual weights, and each fold's residuals when it is left out (An et al. 2007)."""
    inverse = linalg.inv(kernel + penalty * np.eye(len(kernel)), assume_a="pos")
    duals, residuals = inverse @ targets, np.zeros(targets.shape)
    for held in (folds == fold for fold in np.unique(folds)):
        residuals[held] = np.linalg.solve(inverse[np.ix_(held, held)], duals[held])
    return duals, residuals

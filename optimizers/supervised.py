"""`supervised`: sentence embeddings and a logistic regression, with no language model."""

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from unstick.optimizers.setup import Setup
from unstick.programs.checks import mark_unreadable
from unstick.programs.counts import Flags, Floats
from unstick.programs.examples import fold_numbers
from unstick.programs.features import TextFeatures
from unstick.programs.panel import Panel
from unstick.programs.predictions import Scores
from unstick.programs.program import Search, as_items
from unstick.programs.readout import Readout
from unstick.programs.rule import Rule
from unstick.programs.task import Task

FOLDS = 5
STRENGTHS = (0.002, 0.006, 0.02, 0.06, 0.2)


def supervised(setup: Setup) -> Panel:
    """It has the panel's encoder and its way of fitting a rule, and its own tuned penalty."""
    task, rows = setup.task, setup.train
    items = as_items(rows)
    features = TextFeatures.fit(items, ngrams=False)
    vectors = features(items)["embedding"]
    gold, folds = task.encode(rows["gold"]), fold_numbers(rows, task, FOLDS, setup.seed)

    def out_of_fold(strength: float) -> Floats:
        probabilities = np.zeros(gold.shape)
        for held in (folds == fold for fold in np.unique(folds)):
            readout = _regress(vectors[~held], gold[~held], strength, task)
            probabilities[held] = readout({"embedding": vectors[held]})
        return probabilities

    tried = {strength: out_of_fold(strength) for strength in STRENGTHS}
    losses = {s: log_loss(gold.ravel(), p.ravel(), labels=[False, True]) for s, p in tried.items()}
    best = min(losses, key=losses.__getitem__)
    program = Panel(task, None, features, _regress(vectors, gold, best, task))
    scores = Scores.of(tried[best])
    mark_unreadable(scores, features.unreadable_out_of_fold(items, folds))
    program.search = Search(out_of_fold=scores)
    return program.with_rule(Rule.fit(scores.probabilities, scores.probabilities, setup.objective))


def _regress(vectors: Floats, gold: Flags, strength: float, task: Task) -> Readout:
    """Each label against the rest. One that never varies gets its rate alone."""
    centre, scale = vectors.mean(axis=0), vectors.std(axis=0) + 1e-6
    weights = np.zeros((vectors.shape[1], gold.shape[1]))
    bias = logit((gold.sum(axis=0) + 0.5) / (len(gold) + 1))
    for label in np.flatnonzero(gold.any(axis=0) & ~gold.all(axis=0)):
        fitted = LogisticRegression(C=strength, max_iter=500).fit(
            (vectors - centre) / scale, gold[:, label]
        )
        weights[:, label] = fitted.coef_[0] / scale
        bias[label] = fitted.intercept_[0] - centre @ weights[:, label]
    return Readout({"embedding": weights}, bias, task.multilabel)

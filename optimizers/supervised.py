"""`supervised`: sentence embeddings and a logistic regression, with no language model."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from unstick.data.splits.sampling import fold_numbers
from unstick.objectives import Flags, Floats, Objective
from unstick.optimizers.setup import Setup
from unstick.optimizers.teleprompter import Optimizer
from unstick.programs.items import as_items
from unstick.programs.predictions import Scores
from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule
from unstick.programs.trained.features import TextFeatures
from unstick.programs.trained.panel import Panel
from unstick.programs.trained.readout import Readout
from unstick.task import Task

FOLDS = 5
STRENGTHS = (0.002, 0.006, 0.02, 0.06, 0.2)


def supervised(setup: Setup) -> Panel:
    return Supervised(seed=setup.seed).fit(setup.prompt(), setup.train, setup.objective)


class Supervised(Optimizer):
    """A logistic regression on the panel's encoder, with its penalty tuned out of fold."""

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> Panel:
        task, items = start.task, as_items(rows)
        features = TextFeatures.fit(items, ngrams=False)
        vectors = features(items)["embedding"]
        gold, folds = task.encode(rows["gold"]), fold_numbers(rows, task, FOLDS, self.seed)

        def out_of_fold(strength: float) -> Floats:
            probabilities = np.zeros(gold.shape)
            for held in (folds == fold for fold in np.unique(folds)):
                readout = _regress(vectors[~held], gold[~held], strength, task)
                probabilities[held] = readout({"embedding": vectors[held]})
            return probabilities

        tried = {strength: out_of_fold(strength) for strength in STRENGTHS}
        loss = partial(log_loss, gold.ravel(), labels=[False, True])
        best = min(tried, key=lambda strength: loss(tried[strength].ravel()))
        program = Panel(task, None, start.interface, features, _regress(vectors, gold, best, task))
        scores = Scores.of(tried[best])
        scores.mark_unreadable(features.unreadable_out_of_fold(items, folds))
        program.search = Search(out_of_fold=scores)
        return program.with_rule(Rule.fit(scores.probabilities, scores.probabilities, objective))


def _regress(vectors: Floats, gold: Flags, strength: float, task: Task) -> Readout:
    """Each label against the rest. One that never varies gets its rate alone."""
    centre, scale = vectors.mean(axis=0), vectors.std(axis=0) + 1e-6
    scaled = (vectors - centre) / scale
    weights = np.zeros((vectors.shape[1], gold.shape[1]))
    bias = logit((gold.sum(axis=0) + 0.5) / (len(gold) + 1))
    for label in np.flatnonzero(gold.any(axis=0) & ~gold.all(axis=0)):
        fitted = LogisticRegression(C=strength, max_iter=500).fit(scaled, gold[:, label])
        weights[:, label] = fitted.coef_[0] / scale
        bias[label] = fitted.intercept_[0] - centre @ weights[:, label]
    return Readout({"embedding": weights}, bias, task.multilabel)

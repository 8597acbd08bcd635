"""`supervised`: a classifier on sentence embeddings and n-grams, with no language model."""

import pandas as pd

from unstick.data.splits.sampling import fold_numbers
from unstick.objectives import Objective
from unstick.optimizers.panel.probes import FOLDS, fit_probes
from unstick.optimizers.panel.stacking import stack
from unstick.optimizers.setup import Setup
from unstick.optimizers.teleprompter import Optimizer
from unstick.programs.items import as_items
from unstick.programs.predictions import Scores
from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule
from unstick.programs.trained.features import TextFeatures
from unstick.programs.trained.panel import Panel


def supervised(setup: Setup) -> Panel:
    return Supervised(seed=setup.seed).fit(setup.prompt(), setup.train, setup.objective)


class Supervised(Optimizer):
    """The panel's cheap classifier alone."""

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> Panel:
        task, items = start.task, as_items(rows)
        gold, folds = task.encode(rows["gold"]), fold_numbers(rows, task, FOLDS, self.seed)
        features = TextFeatures.fit(items)
        probes = fit_probes(features(items), gold, folds, task.multilabel)
        fitted = stack(probes, gold, task.multilabel)
        program = Panel(task, None, start.interface, features, fitted.readout)
        scores = Scores.of(fitted.probabilities)
        scores.mark_unreadable(features.unreadable_out_of_fold(items, folds))
        program.search = Search(out_of_fold=scores)
        return program.with_rule(Rule.fit(scores.probabilities, scores.probabilities, objective))

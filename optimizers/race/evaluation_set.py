"""The rows on which a race scores its candidates."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from unstick.data.splits.sampling import strata, stratum_weights
from unstick.evaluation.uncertainty import resamples
from unstick.objectives import Floats, Objective, tally
from unstick.programs.examples import interleaved
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule
from unstick.task import Task

# A decision counts in part within about this many standard deviations of the scores from its cut.
SOFTNESS = 0.25


class EvaluationSet:
    """A class-balanced evaluation set, reweighted to the true class shares."""

    def __init__(self, rows: pd.DataFrame, task: Task, objective: Objective) -> None:
        self.rows = interleaved(rows, task, long_last=False)
        self.objective = objective
        self._gold = task.encode(self.rows["gold"])
        self._strata = strata(self.rows, task)

    def rule(self, program: PromptProgram, length: int) -> Rule:
        probabilities = program.score(self.rows[:length]).probabilities
        return Rule.fit(probabilities, self._gold[:length], self.objective, self._weights(length))

    def value(self, program: PromptProgram, length: int) -> float:
        return float(self.objective(self._tallies(program, length).sum(axis=0)))

    def chance_ahead(self, program: PromptProgram, rival: PromptProgram, length: int) -> float:
        """The share of paired bootstrap samples in which the program beats its rival."""
        ours, theirs = self._tallies(program, length), self._tallies(rival, length)
        weights = resamples(len(ours))
        return float((self.objective(weights @ ours) > self.objective(weights @ theirs)).mean())

    def _weights(self, length: int) -> Floats:
        return np.asarray(stratum_weights(self._strata, slice(length)))

    def _tallies(self, program: PromptProgram, length: int) -> Floats:
        """With its rule fitted, and soft decisions, which on few rows vary less than hard ones."""
        scores = program.score(self.rows[:length])
        margins = np.nan_to_num(self.rule(program, length).margins(scores.probabilities))
        multilabel = self.objective.multilabel
        centred = margins if multilabel else margins - margins.mean(axis=1, keepdims=True)
        spread = centred.std(axis=0)
        margins = margins / (SOFTNESS * spread.mean() * (1 if multilabel else 2) + 1e-9)
        chosen = expit(margins) if multilabel else softmax(margins, axis=1)
        return tally(self._gold[:length], chosen, scores.valid) * self._weights(length)[:, None]

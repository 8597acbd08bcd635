"""A fair chance for DSPy's optimizers: rows and a metric in which every label counts alike.

Their metrics see one example at a time, so on skewed data they would learn the majority label.
"""

from typing import Any

import dspy
import numpy as np
import pandas as pd

from unstick.programs.examples import as_examples, in_turn
from unstick.programs.measures import jaccard
from unstick.programs.task import Task

MOST_TO_SHOW = 100


def balanced_sets(
    rows: pd.DataFrame, task: Task, to_score: int
) -> tuple[list[dspy.Example], list[dspy.Example]]:
    """Rows to draw examples from, and rows to score candidates on. A rare label is in both."""
    rows = in_turn(rows, task, long_last=False)
    turn = rows.groupby(rows["gold"].map(str)).cumcount()
    shown = turn % 4 == 0 if not task.multilabel else np.arange(len(rows)) % 4 == 0
    scored = rows[~shown] if (~shown).any() else rows
    return as_examples(in_turn(rows[shown][:MOST_TO_SHOW], task)), as_examples(scored[:to_score])


class BalancedMetric:
    """Its mean over `examples` is the mean recall of the labels, or Jaccard for multilabel."""

    def __init__(self, task: Task, examples: list[dspy.Example]) -> None:
        self.task = task
        counts = task.encode(example.label for example in examples).sum(axis=0)
        self.weights = len(examples) / (np.count_nonzero(counts) or 1) / np.maximum(counts, 1)

    def __call__(self, example: dspy.Example, prediction: Any, trace: Any = None) -> float:
        if prediction.label is None:
            return 0.0
        gold, chosen = self.task.encode([example.label]), self.task.encode([prediction.label])
        overlap = float(jaccard(gold, chosen)[0])
        if trace is not None:
            # DSPy is asking whether this answer may become an example.
            return overlap == 1.0
        return overlap if self.task.multilabel else overlap * float(self.weights[gold.argmax()])

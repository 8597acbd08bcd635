"""`dspy.BootstrapFewShot`: examples that the Model already labels rightly."""

import math
from collections import Counter
from typing import Any

import dspy
import numpy as np

from unstick.optimizers.balanced import BalancedMetric, balanced_sets
from unstick.optimizers.finish import finished
from unstick.optimizers.guard import guarded
from unstick.optimizers.setup import Setup
from unstick.programs.examples import example_count
from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram


def bootstrap(setup: Setup) -> PromptProgram:
    start = setup.prompt()
    examples, _ = balanced_sets(setup.searchable, start.task, 0)
    count = example_count(start.task)
    is_right = BalancedMetric(start.task, examples)
    taken: Counter[str] = Counter()
    trials = []

    def accept(example: dspy.Example, prediction: Any, trace: Any) -> bool:
        """Each label has its quota, or a biased Model would fill the prompt with one label."""
        label = str(example.label)
        trials.append(float(is_right(example, prediction, trace)))
        accepted = bool(trials[-1]) and taken[label] < math.ceil(count / len(start.task.labels))
        taken[label] += accepted
        return accepted

    optimizer = dspy.BootstrapFewShot(accept, max_bootstrapped_demos=count, max_labeled_demos=count)
    with guarded(start.model):
        found = optimizer.compile(start, trainset=examples)
    # It has one candidate, so its curve is the share of rows tried that the Model got right.
    shares = np.cumsum(trials) / np.arange(1, len(trials) + 1)
    return finished(start, found, Search(tuple(shares.tolist()), candidates=1))

"""`dspy.BootstrapFewShot`: examples that the Model already labels rightly."""

import math
from collections import Counter
from typing import Any

import dspy

from unstick.optimizers.setup import Setup
from unstick.optimizers.stock.search import StockSearch
from unstick.programs.prompted import PromptProgram


def bootstrap(setup: Setup) -> PromptProgram:
    search = StockSearch(setup, 0)
    quota, taken = math.ceil(search.demos / len(setup.task.labels)), Counter[str]()

    def accept(example: dspy.Example, prediction: Any, trace: Any) -> bool:
        """Each label has its quota, or the commonest would fill the prompt."""
        label = str(example.label)
        accepted = bool(search.judge.metric(example, prediction, trace)) and taken[label] < quota
        taken[label] += accepted
        return accepted

    optimizer = dspy.BootstrapFewShot(accept, **search.demo_counts)
    return search.run(lambda student: optimizer.compile(student, trainset=search.shown))

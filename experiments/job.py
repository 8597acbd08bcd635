"""A unit of a Study's work, and its size."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from unstick.experiments.conditions import Condition
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.data.splits import Plan
from unstick.optimizers.setup import Setup


@dataclass(frozen=True)
class Job:
    """Some Conditions for one Model on one Dataset, with one seed."""

    dataset: Dataset
    plan: Plan
    setup: Setup
    conditions: Sequence[Condition]

    @property
    def searches(self) -> int:
        """How often a Condition is built. One that wins a cross-validation is built once more."""
        folds = len(self.plan.splits)
        return folds + 1 if folds > 1 else 1

    def size(self, condition: Condition) -> tuple[int, int]:
        """About how many calls and prompt tokens it takes, if nothing is cached."""
        splits, final = self.plan.splits, self.plan.final
        items = sum(len(split.test) for split in splits)
        if len(splits) == 1:
            items += len(final) if condition.fits_rule else 0
        elif not condition.fixed:
            items += len(final) + sum(len(split.train) for split in splits if condition.fits_rule)
        calls = items * condition.calls_an_item + self.searches * condition.search_calls(self.setup)
        rows = final if len(splits) > 1 else pd.concat([final, splits[0].test])
        with self.setup.model.budget.frozen():
            return condition.typical(self.setup).workload(rows, calls)

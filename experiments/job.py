"""A unit of a Study's work, and its size."""

from collections.abc import Sequence
from dataclasses import dataclass

from unstick.experiments.conditions import Condition, Setup
from unstick.experiments.data.dataset import Dataset
from unstick.experiments.data.splits import Plan


@dataclass(frozen=True)
class Job:
    """Some Conditions for one Model on one Dataset, with one seed."""

    dataset: Dataset
    plan: Plan
    setup: Setup
    conditions: Sequence[Condition]

    def size(self, condition: Condition) -> tuple[int, int]:
        """About how many calls and prompt tokens it takes, if nothing is cached."""
        splits, program = self.plan.splits, condition.typical(self.setup)
        items = sum(len(split.train) * condition.fits_rule + len(split.test) for split in splits)
        searches = len(splits)
        if len(splits) > 1 and condition.fixed:
            items = len(self.plan.final)
        elif len(splits) > 1:
            # It may win, and be fitted once more.
            items, searches = items + len(self.plan.final), searches + 1
        calls = items * condition.calls_an_item + searches * condition.search_calls(self.setup)
        return program.workload(splits[0].test, calls)

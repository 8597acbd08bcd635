"""A Study's Jobs, and their calls, tokens and cost, found without a model call."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from unstick.data.dataset import Dataset
from unstick.data.splits.plan import Plan
from unstick.evaluation.keys import REFERENCE
from unstick.experiments.conditions import Condition
from unstick.models.base import Model
from unstick.models.lm import WRITING_TOKENS
from unstick.optimizers.setup import Setup
from unstick.programs.workload import OUTPUT_PRICE, workload

COLUMNS = ["dataset", "model", "condition", "calls", "tokens", "cost"]
# A proposer writes about once for this many of a search's labelling calls.
CALLS_A_PROPOSAL = 50


@dataclass(frozen=True)
class Job:
    """Some Conditions for one Model on one Dataset, with one seed."""

    dataset: Dataset
    plan: Plan
    setup: Setup
    conditions: Sequence[Condition]

    @property
    def searches(self) -> int:
        """How often a Condition is built. After cross-validation it is built once more, to ship."""
        folds = len(self.plan.splits)
        return folds + 1 if folds > 1 else 1

    def size(self, condition: Condition) -> tuple[int, int]:
        """About how many calls and prompt tokens it takes, if nothing is cached."""
        splits, final = self.plan.splits, self.plan.final
        items = sum(len(split.test) for split in splits)
        if len(splits) == 1 and condition.fits_rule:
            is_screened = condition.name == REFERENCE and self.setup.model.may_refuse
            on_all = is_screened or condition.learns_from_answers
            items += len(final) if on_all else int(self.setup.rule_rows.sum())
        elif len(splits) > 1 and not condition.fixed:
            items += len(final) + sum(len(split.train) for split in splits if condition.fits_rule)
        calls = items * condition.uses_model + self.searches * condition.search_calls(self.setup)
        rows = final if len(splits) > 1 else pd.concat([final, splits[0].test])
        with self.setup.model.budget.frozen():
            return workload(condition.typical(self.setup), rows, calls)


def preview(jobs: Sequence[Job]) -> pd.DataFrame:
    rows: list[tuple[object, ...]] = []
    for job in jobs:
        model, writer = job.setup.model, job.setup.proposer.model
        for condition in job.conditions:
            calls, tokens = job.size(condition)
            cost = model.estimate(calls, tokens)
            rows.append((job.dataset.name, model.name, condition.name, calls, tokens, cost))
            proposals = job.searches * condition.search_calls(job.setup) // CALLS_A_PROPOSAL
            if writer and proposals:
                name = f"proposals for {condition.name}"
                rows.append((job.dataset.name, *_writing(writer, name, proposals, WRITING_TOKENS)))
    return _table(rows)


def preview_of_writing(model: Model, name: str, calls: int, tokens: int) -> pd.DataFrame:
    return _table([("", *_writing(model, name, calls, tokens))])


def _writing(model: Model, name: str, calls: int, tokens: int) -> tuple[object, ...]:
    """Calls of so many tokens each, priced as if all were output."""
    cost = model.estimate(calls, OUTPUT_PRICE * calls * tokens)
    return model.name, name, calls, calls * tokens, cost


def _table(rows: list[tuple[object, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=COLUMNS).astype({"cost": float})

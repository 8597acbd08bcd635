"""The calls, tokens and cost of a Study, found without a model call."""

from collections.abc import Sequence

import pandas as pd

from unstick.experiments.job import Job
from unstick.programs.models.base import Model
from unstick.programs.models.bridge import WRITING_TOKENS

COLUMNS = ["dataset", "model", "condition", "calls", "tokens", "cost"]
# Providers ask about this many times more for an output token than for an input token.
OUTPUT_PRICE = 5
# A proposer writes about once for this many of a search's labelling calls.
CALLS_A_PROPOSAL = 50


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

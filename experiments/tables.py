"""From the runner's entries to the tables that every Study reports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unstick.data.categories import categories
from unstick.data.dataset import Dataset
from unstick.data.splits.plan import Plan
from unstick.evaluation.keys import (
    KEY,
    MAJORITY,
    REFERENCE,
    Key,
    informative,
    rows_of,
    with_zero_shot,
)
from unstick.evaluation.majority import majority_predictions, majority_row
from unstick.evaluation.measures import measure
from unstick.evaluation.standing import standing
from unstick.evaluation.uncertainty import corrected, p_value
from unstick.experiments.runner import ConditionResult
from unstick.models.usage import Usage
from unstick.objectives import Objective
from unstick.programs.predictions import Outcome

LEADING = ["n", "accuracy", "macro_f1", "rescue", "corruption", "net_gain", "invalid"]


@dataclass(frozen=True)
class Run:
    """All the entries of one Model on one Dataset, with one seed."""

    dataset: Dataset
    plan: Plan
    entries: list[ConditionResult]

    def key(self, entry: ConditionResult) -> Key:
        return Key(self.dataset.name, entry.setup.model.name, entry.condition.name, entry.threshold)

    def predictions(self, entry: ConditionResult) -> pd.DataFrame:
        named = pd.DataFrame(self.key(entry).columns, entry.predictions.index)
        return named.join(entry.predictions)

    def majority(self) -> pd.DataFrame:
        labels = [split.train["gold"] for split in self.plan.splits]
        return majority_predictions(self.predictions(self.entries[0]), self.dataset.task, labels)


def tabulate(runs: Sequence[Run]) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """The tables by name, and the Predictions."""
    results, prompts, trials, validation, rules = [], [], [], [], []
    for run in runs:
        for entry in run.entries:
            key, program = run.key(entry).columns, entry.program
            results.append(key | _description(entry))
            start = entry.condition.start or entry.setup.start
            prompts.append(key | {"prompt": program.describe(), "start": start})
            tried = () if entry.threshold else program.search.trials
            trials += [key | {"trial": at} | trial._asdict() for at, trial in enumerate(tried)]
            checked = () if entry.threshold else program.search.rules
            rules += [key | rule._asdict() for rule in checked]
            validation += [
                key | {"fold": fold, "score": fit.validation} for fold, fit in enumerate(entry.fits)
            ]
        results.append(majority_row(run.majority()))
    variables = {run.dataset.name: run.dataset.task.variable for run in runs}
    results = [row | {"variable": variables[str(row["dataset"])]} for row in results]
    pooled = pooled_predictions(runs)
    objectives = {run.dataset.name: run.entries[0].setup.objective for run in runs}
    tables = {
        "results": with_measures(pd.DataFrame(results), pooled, objectives),
        "prompts": pd.DataFrame(prompts),
        "trials": pd.DataFrame(trials, columns=[*KEY, "trial", "score", "rows", "prompt"]),
        "validation": pd.DataFrame(validation),
        "items": pd.concat(map(items_table, {run.dataset.name: run for run in runs}.values())),
    }
    return tables | ({"rules": pd.DataFrame(rules)} if rules else {}), pooled


def pooled_predictions(runs: Sequence[Run]) -> pd.DataFrame:
    parts: list[pd.DataFrame] = []
    for run in runs:
        parts += map(run.predictions, run.entries)
        if run.dataset.labelled:
            parts.append(run.majority())
    return pd.concat(parts, ignore_index=True)


def labelled_only(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.dataset.labelled]


def with_measures(
    rows: pd.DataFrame, predictions: pd.DataFrame, objectives: dict[str, Objective]
) -> pd.DataFrame:
    """Each row's figures against its zero-shot, its standing, and a test of its objective."""
    figures = []
    for key, own, zero_shot in with_zero_shot(rows, predictions):
        objective, outcome = objectives[key.dataset], Outcome(own)
        rank = standing(outcome, Outcome(rows_of(predictions, key, MAJORITY)), objective)
        value = float(objective(outcome.tallies.sum(axis=0)))
        figures.append(
            measure(own, zero_shot, objective.ordered)
            | {"objective": value, "standing": rank.value}
        )
    measured = pd.DataFrame(figures, rows.index)
    table = rows.drop(columns=measured.columns, errors="ignore").join(measured)
    table = table.assign(tested_against="", p_value=np.nan)
    for (dataset, _), own in table.groupby(KEY[:2]):
        rivals, p_values = _rivals(own), []
        for at, rival in rivals.items():
            ours, theirs = (Outcome(rows_of(predictions, own.loc[at], c)) for c in (None, rival))
            p_values.append(p_value(ours.tallies, theirs.tallies, objectives[dataset]))
        table.loc[rivals.index, "tested_against"] = rivals
        table.loc[rivals.index, "p_value"] = corrected(p_values)
    first = [*KEY, *LEADING, "model_calls", "seconds"]
    return table[[*first, *table.columns.drop(first)]]


def _rivals(rows: pd.DataFrame) -> pd.Series:
    """Zero-shot for each row, with a threshold where both have one, if both beat guessing."""
    level, names = Key.of(rows.iloc[0]).sibling(REFERENCE, threshold=True).name, rows["condition"]
    fitted = rows["fitted"] & (names != level) & (names == level).any()
    rivals = fitted.map({True: level, False: REFERENCE})
    sound = informative(rows)["condition"]
    return rivals[(names != REFERENCE) & names.isin(sound) & rivals.isin(sound)]


def _description(entry: ConditionResult) -> dict[str, object]:
    model, items = entry.setup.model, len(entry.predictions)
    search = entry.program.search
    # Fitting a threshold costs no call, so the Condition's work stands in its first row alone.
    first = not entry.threshold
    own = entry.usage if first else Usage()
    priced = model.estimate(0, 0) is not None
    stated = model.states_confidence(entry.setup.task.multilabel)
    source = "stated" if stated else "probabilities"
    notes = entry.program.notes()
    return {
        "model_calls": own.calls,
        "seconds": round(entry.seconds, 2) if first else 0.0,
        "base_condition": entry.condition.name,
        "kind": entry.condition.kind,
        "fitted": not first or search.out_of_fold is not None,
        "validation": entry.validation,
        "confidence_from": "calibrated" if entry.fits[0].program.calibrated else source,
        "search_calls": entry.search_usage.answers,
        "search_tokens": entry.search_usage.tokens,
        "tokens_per_item": entry.test_usage.tokens / items,
        "cost": own.cost if priced else np.nan,
        "cost_per_1000": 1000 * entry.test_usage.uncached_cost / items if priced else np.nan,
        "candidates": len({trial.prompt for trial in search.trials}),
        "proposer": search.proposer,
        "notes": " ".join(notes),
    }


def split_table(run: Run) -> pd.DataFrame:
    parts = []
    for fold, split in enumerate(run.plan.splits):
        roles = np.where(split.train["validation"], "validation", "train")
        place = {"dataset": run.dataset.name, "fold": fold}
        for rows, role in (split.train, roles), (split.test, "test"):
            parts.append(pd.DataFrame(place | {"id": rows["id"], "role": role}))
    return pd.concat(parts, ignore_index=True)


def items_table(run: Run) -> pd.DataFrame:
    """For each test item, the lines shown beside it, and its category in each other column."""
    items = pd.concat(split.test[["id", "beside"]] for split in run.plan.splits).set_index("id")
    if len(others := run.dataset.other_columns):
        items = items.join(categories(others.loc[items.index]).add_prefix("column:"))
    return items.reset_index().assign(dataset=run.dataset.name)

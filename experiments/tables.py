"""From the runner's entries to the tables that every Study reports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unstick.experiments.data.dataset import Dataset
from unstick.experiments.data.splits import Plan
from unstick.experiments.majority import majority_predictions, majority_row
from unstick.experiments.runner import Entry
from unstick.programs.counts import Objective
from unstick.programs.measures import measure
from unstick.programs.models.usage import Usage
from unstick.programs.predictions import Outcome
from unstick.programs.standing import standing
from unstick.programs.uncertainty import corrected, p_value
from unstick.tracking.findings import KEY, MAJORITY, REFERENCE, THRESHOLD, informative, rows_of

LEADING = ["n", "accuracy", "macro_f1", "rescue", "corruption", "net_gain", "invalid"]


@dataclass(frozen=True)
class Run:
    """All the entries of one Model on one Dataset, with one seed."""

    dataset: Dataset
    plan: Plan
    entries: list[Entry]

    def key(self, entry: Entry) -> dict[str, str]:
        return dict(zip(KEY, (self.dataset.name, entry.setup.model.name, entry.name), strict=True))

    def predictions(self, entry: Entry) -> pd.DataFrame:
        return pd.DataFrame(self.key(entry), entry.predictions.index).join(entry.predictions)

    def majority(self) -> pd.DataFrame:
        labels = [split.train["gold"] for split in self.plan.splits]
        return majority_predictions(self.predictions(self.entries[0]), self.dataset.task, labels)


def tabulate(runs: Sequence[Run]) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """The tables by name, and the Predictions."""
    results, prompts, trials, validation = [], [], [], []
    for run in runs:
        for entry in run.entries:
            key, program = run.key(entry), entry.fits[0].program
            results.append(key | _description(entry))
            prompts.append(key | {"prompt": program.describe(), "start": entry.condition.start})
            trials += [
                key | {"trial": trial, "score": score}
                for trial, score in enumerate(program.search.trials)
            ]
            validation += [
                key | {"fold": fold, "score": fit.validation} for fold, fit in enumerate(entry.fits)
            ]
        results.append(majority_row(run.majority()))
    pooled = pooled_predictions(runs)
    objectives = {run.dataset.name: run.entries[0].setup.objective for run in runs}
    tables = {
        "results": with_measures(pd.DataFrame(results), pooled, objectives),
        "prompts": pd.DataFrame(prompts),
        "trials": pd.DataFrame(trials, columns=[*KEY, "trial", "score"]),
        "validation": pd.DataFrame(validation),
    }
    return tables, pooled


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
    for row in rows.to_dict("records"):
        objective, own = objectives[row["dataset"]], Outcome(rows_of(predictions, row))
        zero_shot, majority = (
            rows_of(predictions, row | {"condition": name}) for name in (REFERENCE, MAJORITY)
        )
        figures.append(
            measure(own.table, zero_shot)
            | {
                "objective": float(objective(own.tallies.sum(axis=0))),
                "standing": standing(own, Outcome(majority), objective).value,
            }
        )
    measured = pd.DataFrame(figures, rows.index)
    table = rows.drop(columns=measured.columns, errors="ignore").join(measured)
    table = table.assign(tested_against="", p_value=np.nan)
    for (dataset, _), own in table.groupby(KEY[:2]):
        rivals = _rivals(own)
        p_values = [
            _p_value(predictions, dict(own.loc[at]), rival, objectives[dataset])
            for at, rival in rivals.items()
        ]
        table.loc[rivals.index, "tested_against"] = rivals
        table.loc[rivals.index, "p_value"] = corrected(p_values)
    first = [*KEY, *LEADING, "model_calls", "seconds"]
    return table[[*first, *table.columns.drop(first)]]


def _rivals(rows: pd.DataFrame) -> pd.Series:
    """Zero-shot for each row, with a threshold where both have one, if both beat guessing."""
    level, names = REFERENCE + THRESHOLD, rows["condition"]
    fitted = rows["fitted"] & (names != level) & (names == level).any()
    rivals = fitted.map({True: level, False: REFERENCE})
    sound = informative(rows)["condition"]
    return rivals[(names != REFERENCE) & names.isin(sound) & rivals.isin(sound)]


def _p_value(
    predictions: pd.DataFrame, key: dict[str, object], rival: str, objective: Objective
) -> float:
    own, other = (Outcome(rows_of(predictions, row)) for row in (key, key | {"condition": rival}))
    return p_value(own.tallies, other.tallies, objective)


def _description(entry: Entry) -> dict[str, object]:
    model, items = entry.setup.model, len(entry.predictions)
    search = entry.fits[0].program.search
    # Fitting a threshold costs no call, so the Condition's work stands in its first row alone.
    first = not entry.name.endswith(THRESHOLD)
    own = entry.usage if first else Usage()
    priced = model.estimate(0, 0) is not None
    stated = model.states_confidence(entry.setup.task.multilabel)
    source = "stated" if stated else "probabilities"
    return {
        "model_calls": own.calls,
        "seconds": round(entry.seconds, 2) if first else 0.0,
        "kind": entry.condition.kind,
        "fitted": not first or search.out_of_fold is not None,
        "validation": entry.validation,
        "confidence_from": "calibrated" if entry.fits[0].program.calibrated else source,
        "search_calls": entry.search_usage.answers,
        "search_tokens": entry.search_usage.tokens,
        "tokens_per_item": entry.test_usage.tokens / items,
        "cost": own.cost if priced else np.nan,
        "cost_per_1000": 1000 * entry.test_usage.uncached_cost / items if priced else np.nan,
        "candidates": search.candidates,
        "proposer": search.proposer,
        "notes": " ".join(
            dict.fromkeys(note for fit in entry.fits for note in fit.program.notes())
        ),
    }


def split_table(run: Run) -> pd.DataFrame:
    parts = [
        pd.DataFrame({"dataset": run.dataset.name, "fold": fold, "id": rows["id"], "role": role})
        for fold, split in enumerate(run.plan.splits)
        for rows, role in (
            (split.train, np.where(split.train["validation"], "validation", "train")),
            (split.test, "test"),
        )
    ]
    return pd.concat(parts, ignore_index=True)

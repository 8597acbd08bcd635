"""Versions of a codebook: one run against the one before, on the test items that they share."""

from dataclasses import replace
from itertools import pairwise

import pandas as pd

from unstick.data.cells import normalised
from unstick.data.formats.spreadsheet import flattened
from unstick.data.wording import counted
from unstick.errors import UnstickError
from unstick.evaluation.answer import by_condition
from unstick.evaluation.choice import Choice, ranked
from unstick.evaluation.contrasts import contrasts
from unstick.evaluation.keys import BASELINE, KEY
from unstick.evaluation.uncertainty import LEAST_GROUPS
from unstick.objectives import Objective
from unstick.tracking.findings import Findings

WINNER = "each run's winner"


def on_shared_items(runs: dict[str, Findings]) -> tuple[dict[str, Findings], list[str]]:
    """The runs on the items that all were tested on, with the last one's gold labels, and notes."""
    items = {run: _keyed(found).drop_duplicates("id") for run, found in runs.items()}
    last = [*items.values()][-1]
    shared = last[sum(last.index.isin(own.index) for own in items.values()) == len(items)]
    most = max(map(len, items.values()))
    if len(shared) < min(LEAST_GROUPS, most):
        raise UnstickError(
            f"The runs have different test items, so cannot be paired: they share {len(shared)}."
        )

    def differing(column: str) -> int:
        values = pd.concat([own.loc[shared.index, column].map(flattened) for own in items.values()])
        return int((values.groupby(level=0).nunique() > 1).sum())

    notes = [f"The runs share {len(shared):,} of {most:,} test items."] * (len(shared) < most)
    if corrected := differing("gold"):
        notes.append(
            f"The gold label differs for {counted(corrected, 'item')}, so the last run's is used."
        )
    folds = {found.tables["validation"]["fold"].nunique() for found in runs.values()}
    if is_pooled := len(folds) > 1 or differing("fold") > 0:
        shared = shared.assign(fold=0)
        notes.append("The runs had different folds, so each one's winner is its best on average.")
    return {run: _narrowed(found, shared, is_pooled) for run, found in runs.items()}, notes


def _keyed(findings: Findings) -> pd.DataFrame:
    """The Predictions by item. Ids may change between files, as when a column of them is added."""
    rows = findings.predictions
    texts = normalised(rows["text"])
    keys = texts.where(rows["id"].groupby(texts).transform("nunique") == 1, texts + rows["id"])
    return rows.set_axis(keys.rename(None))


def _narrowed(findings: Findings, shared: pd.DataFrame, is_pooled: bool) -> Findings:
    common = {
        name: shared[name] for name in ("id", "text", "gold", "group", "fold") if name in shared
    }
    parts = _keyed(findings).groupby(KEY, sort=False)
    predictions = pd.concat([own.loc[shared.index].assign(**common) for _, own in parts])
    tables = dict(findings.tables)
    if is_pooled:
        means = tables["validation"].groupby(KEY, sort=False, as_index=False)["score"].mean()
        tables["validation"] = means.assign(fold=0)
    return replace(findings, tables=tables, predictions=predictions.reset_index(drop=True))


def versions_table(runs: dict[str, Findings], objective: Objective) -> pd.DataFrame:
    """Each run against the one before: their winners, and each Condition that both have."""
    rows, pairs = [], []
    for (earlier, before), (later, after) in pairwise((n, _choices(f)) for n, f in runs.items()):
        for model, condition in (key for key in after if key in before):
            pairs.append((after[model, condition], before[model, condition]))
            rows.append({"run": later, "against": earlier, "model": model, "condition": condition})
    table = []
    for row, contrast in zip(rows, contrasts(pairs, objective), strict=True):
        now, then = contrast.after.outcome, contrast.before.outcome
        changes = now.changes_from(then)
        figures = {"objective": float(objective(now.tallies.sum(axis=0)))}
        figures |= contrast.gap.columns("gain") | {"p_value": contrast.p}
        counts = {"fixed": int(changes.rescued.sum()), "broken": int(changes.corrupted.sum())}
        table.append(row | figures | counts | {"finding": contrast.finding})
    return pd.DataFrame(table)


def on_versions(versions: pd.DataFrame) -> list[str]:
    return [
        f"{row.run} against {row.against}, each at its best: {row.finding}. It fixes "
        f"{row.fixed:,} answers and breaks {row.broken:,}."
        for row in versions[versions["condition"] == WINNER].itertuples()
    ]


def _choices(findings: Findings) -> dict[tuple[str, str], Choice]:
    """By Model and Condition, with its threshold."""
    tables, predictions = findings.tables, findings.predictions
    choices = {("", WINNER): Choice.best_of(ranked(tables), tables["validation"], predictions)}
    results, folds = tables["results"], tables["validation"]["fold"].nunique()
    for row in by_condition(results.assign(winner=False)).to_dict("records"):
        if row["kind"] != BASELINE:
            choices[row["model"], row["condition"]] = Choice.of([row] * folds, predictions)
    return choices

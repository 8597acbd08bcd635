"""Repeats merge into one row. No rule here depends on the order of the rows."""

import pandas as pd

from unstick.experiments.data.dataset import CODER
from unstick.experiments.data.wording import counted
from unstick.programs.task import Task


def merge_repeats(rows: pd.DataFrame, task: Task) -> tuple[pd.DataFrame, list[str]]:
    """One row, with a `count`, for each value of the column `key`."""
    repeated = rows["key"].duplicated(keep=False)
    if not repeated.any():
        return rows.assign(count=1), []
    repeats = rows[repeated]
    codes, keys = pd.factorize(repeats["key"])
    which = pd.Series(codes, index=repeats.index)
    merged = pd.DataFrame({"key": keys, "count": which.value_counts().sort_index().to_numpy()})
    for name, column in repeats.drop(columns="key").items():
        if name == "gold" and task.multilabel:
            shares = pd.DataFrame(task.encode(column)).groupby(codes).mean().to_numpy()
            merged[name] = pd.Series(task.decode(shares >= 0.5), dtype=object)
        elif name == "gold" or name.startswith(CODER):
            overall = rows["gold"].value_counts().reindex(task.names, fill_value=0)
            likeliest_first = overall.sort_values(ascending=False, kind="stable").index
            ranked = column.astype(pd.CategoricalDtype(likeliest_first))
            merged[name] = _commonest(ranked, which).astype("str")
        elif name == "disputed":
            merged[name] = column.groupby(which).any()
        elif name == "split":
            merged[name] = column.where(column != "").groupby(which).first().fillna("")
        else:
            merged[name] = _commonest(column, which)

    notes = [
        f"Merged {counted(len(repeats) - len(merged), 'repeat')}, ignoring case and spacing. "
        "Figures are per distinct text."
    ]
    gold = repeats["gold"].map(tuple) if task.multilabel else repeats["gold"]
    if conflicts := (gold.groupby(which).nunique() > 1).sum():
        rule = (
            "keeps the labels that at least half of its rows have"
            if task.multilabel
            else "takes its majority label, and in a tie the one that is commoner in the data set"
        )
        notes.append(f"Labels conflict for {counted(conflicts, 'repeated text')}. Each {rule}.")
    return pd.concat([rows[~repeated].assign(count=1), merged], ignore_index=True), notes


def _commonest(values: pd.Series, which: pd.Series) -> pd.Series:
    """The commonest value of each set of repeats. A tie goes to the one that sorts first."""
    pairs = pd.DataFrame({"which": which, "value": values})
    tally = pairs.groupby(["which", "value"], observed=True).size().reset_index(name="size")
    winners = tally.sort_values("size", ascending=False, kind="stable").drop_duplicates("which")
    return winners.set_index("which")["value"]

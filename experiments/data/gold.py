"""Gold labels by majority vote: of several coders, or of the rows that repeat a text.

Votes are kept in long form, a row for each, so that the cost does not grow with the coders.
"""

import numpy as np
import pandas as pd

from unstick.experiments.data.labels import Codebook
from unstick.programs.task import Task


def read_votes(cells: pd.DataFrame, coders: pd.Series | None, task: Task) -> pd.DataFrame:
    """`label` and `coder` for each cell with a label, under its row's index.

    `cells` are the label columns. `coder` is categorical, and missing where none is known.
    """
    codebook = Codebook(task)
    if task.multilabel or len(cells.columns) == 1:
        labels = (
            codebook.several_labels(cells)
            if task.multilabel
            else codebook.one_label(cells.iloc[:, 0])
        )
        known = None if coders is None else coders.where(coders != "")
        votes = pd.DataFrame({"label": labels, "coder": known}).dropna(subset="label")
        return votes.astype({"coder": "category"})
    each = [
        pd.DataFrame({"label": codebook.one_label(column).dropna(), "coder": name})
        for name, column in cells.items()
    ]
    return pd.concat(each).astype({"coder": pd.CategoricalDtype(cells.columns)})


def one_for_each_coder(votes: pd.DataFrame, task: Task) -> pd.DataFrame:
    """A coder who labelled an `item` several times votes once, or not at all if those tie."""
    again = votes.duplicated(["item", "coder"], keep=False) & votes["coder"].notna()
    if not again.any():
        return votes
    repeats = votes[again].reset_index(drop=True)
    ballots = repeats.groupby(["item", "coder"], observed=True).ngroup()
    merged = repeats.assign(label=ballots.map(majority(repeats["label"], ballots, task)))
    return pd.concat([votes[~again], merged[~ballots.duplicated()].dropna(subset="label")])


def majority(
    labels: pd.Series, items: pd.Series, task: Task, threshold: float | None = None
) -> pd.Series:
    """The winning label, indexed by item. An item whose votes tie is absent.

    With a threshold, a label wins if that share of the votes has it, so nothing ties.
    """
    labels = labels.set_axis(items.to_numpy())
    several = labels.index.duplicated(keep=False)
    alone, votes = labels[~several], labels[several]
    if votes.empty:
        return alone
    if task.multilabel or threshold:
        shares = pd.DataFrame(task.encode(votes), votes.index).groupby(level=0).mean()
        if threshold is None:
            shares = shares[(shares != 0.5).all(axis=1)]
        chosen = shares.to_numpy() >= (threshold or 0.5)
        if not task.multilabel:
            chosen = np.column_stack([chosen[:, 0], ~chosen[:, 0]])
        return pd.concat([alone, pd.Series(task.decode(chosen), shares.index, labels.dtype)])
    tally = votes.rename("label").rename_axis("item").reset_index().value_counts(sort=False)
    top = tally[tally == tally.groupby("item").transform("max")].index.to_frame(index=False)
    return pd.concat([alone, top.drop_duplicates("item", keep=False).set_index("item")["label"]])

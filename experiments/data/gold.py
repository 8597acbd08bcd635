"""A row's gold label, from one label column or from several coders."""

import numpy as np
import pandas as pd

from unstick.experiments.data.dataset import CODER
from unstick.experiments.data.labels import Codebook
from unstick.experiments.data.wording import counted, left_out, listed
from unstick.programs.task import Task


def gold_labels(cells: pd.DataFrame, task: Task) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have a gold label, with any coders' columns, and notes on the others."""
    codebook, columns = Codebook(task), task.columns
    tied = pd.Series(False, index=cells.index)
    notes = []
    if task.multilabel:
        rows = codebook.several_labels(cells[columns.label]).to_frame("gold")
    elif len(columns.label) == 1:
        rows = codebook.one_label(cells[columns.label[0]]).to_frame("gold")
    else:
        votes = pd.DataFrame({name: codebook.one_label(cells[name]) for name in columns.label})
        rows = _vote(votes, task)
        tied = rows["gold"].isna() & rows["disputed"]
        rule = "their majority" if task.threshold is None else "set by the threshold"
        notes.append(
            f"The columns {listed(columns.label)} are read as coders, and the gold label is "
            f"{rule}. They disagree on {counted(rows['disputed'].sum())}. "
            "If each is a label of its own, set multilabel = true in a task file."
        )
    if columns.adjudicated:
        rulings = cells[columns.adjudicated]
        if task.multilabel:
            rulings = codebook.several_labels(rulings.to_frame())
        else:
            rulings = codebook.one_label(rulings)
        rows["gold"] = rulings.where(rulings.notna(), rows["gold"])
        notes.append(f"The adjudicated label decides {counted(rulings.notna().sum())}.")

    missing = rows["gold"].isna()
    notes += left_out((missing & ~tied).sum(), "with no label")
    notes += left_out((missing & tied).sum(), "where the coders tie and nobody adjudicated")
    return rows[~missing], notes


def _vote(votes: pd.DataFrame, task: Task) -> pd.DataFrame:
    given = votes.to_numpy(dtype=object, na_value="")
    # For each vote, how many coders cast the same one.
    support = ((given[:, :, None] == given[:, None, :]) & (given != "")[:, None, :]).sum(axis=2)
    most, cast = support.max(axis=1), (given != "").sum(axis=1)
    if task.threshold is None:
        winner = given[np.arange(len(given)), support.argmax(axis=1)]
        decided = (support == most[:, None]).sum(axis=1) == most
    else:
        share = (given == task.names[0]).sum(axis=1) / np.maximum(cast, 1)
        winner, decided = np.where(share >= task.threshold, *task.names), cast > 0
    gold = pd.Series(winner, index=votes.index, dtype="str").where(decided)
    return votes.add_prefix(CODER).assign(gold=gold, disputed=most < cast)

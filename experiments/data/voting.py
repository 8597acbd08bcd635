"""From a file's labelled rows to one row for each text, with its gold label."""

import pandas as pd

from unstick.experiments.data.agreement import MOST_CODERS
from unstick.experiments.data.dataset import CODER
from unstick.experiments.data.gold import majority, one_for_each_coder
from unstick.experiments.data.repeats import merge_repeats
from unstick.experiments.data.wording import counted, left_out, listed
from unstick.programs.task import Task
from unstick.tracking.spreadsheet import flattened


def settle(
    rows: pd.DataFrame, votes: pd.DataFrame, rulings: pd.Series, task: Task
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The items that have a gold label, the votes on all items, and notes.

    Rows with one `key` are one item. `votes` and the adjudicator's `rulings` are indexed by row.
    """
    rows = rows.assign(item=pd.factorize(rows["key"])[0])
    votes = votes.join(rows["item"], how="inner").reset_index(names="row")
    rulings = rulings[rulings.index.isin(rows.index)]
    items, coders = merge_repeats(rows), votes["coder"].nunique()
    items["count"] = _copies(rows, votes, task).reindex(items.index, fill_value=1)
    disputed = _as_written(votes, task).groupby("item")["label"].nunique() > 1

    if task.columns.coder:
        # A coder's rows of one text are one vote, and all coders' are one coded row.
        votes = one_for_each_coder(votes, task).assign(row=lambda votes: votes["item"])
    voted = majority(votes["label"], votes["item"], task, task.threshold if coders else None)
    ruled = majority(rulings, rows.loc[rulings.index, "item"], task)
    items["gold"] = pd.concat([voted[~voted.index.isin(ruled.index)], ruled])

    notes = _on_votes(items, coders, disputed.sum(), task)
    if task.columns.adjudicated:
        notes.append(f"The adjudicated label decides {counted(len(ruled), 'text')}.")
    why = "where the coders tie and nobody adjudicated" if coders > 1 else "whose labels tie"
    notes += left_out(items["gold"].isna().sum(), why, "text")
    items = items.dropna(subset="gold")
    if coders < 2:
        return items, votes[:0], notes
    if coders <= MOST_CODERS:
        each = _as_written(one_for_each_coder(votes, task), task)
        for name, own in each.groupby("coder", observed=False):
            items[f"{CODER}{name}"] = own.set_index("item")["label"]
    items["disputed"] = disputed.reindex(items.index, fill_value=False)
    return items, _as_written(votes, task), notes


def _copies(rows: pd.DataFrame, votes: pd.DataFrame, task: Task) -> pd.Series:
    """How often each text occurs. A row for each of its coders is no repeat."""
    if task.columns.coder is None:
        return rows["item"].value_counts()
    seen = votes.groupby(["item", "coder"], observed=True, dropna=False).size()
    return seen.groupby("item").max()


def _as_written(votes: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Several labels become one value, so that two votes agree only if all their labels do."""
    return votes.assign(label=votes["label"].map(flattened)) if task.multilabel else votes


def _on_votes(items: pd.DataFrame, coders: int, disputed: int, task: Task) -> list[str]:
    notes = []
    if repeats := (items["count"] - 1).sum():
        notes.append(
            f"Merged {counted(repeats, 'repeat')}, ignoring case and spacing. "
            "Figures are per distinct text."
        )
    if coders < 2:
        conflicts = f"Labels conflict for {counted(disputed, 'repeated text')}. The majority wins."
        return [*notes, conflicts] if disputed else notes
    rule = "their majority" if task.threshold is None else "set by the threshold"
    vote = f"the gold label is {rule}. They disagree on {counted(disputed, 'text')}."
    if task.columns.coder:
        notes.append(f"There are {coders:,} coders, and {vote}")
    else:
        notes.append(
            f"The columns {listed(task.columns.label)} are read as coders, and {vote} "
            "If each is a label of its own, set multilabel = true in a task file."
        )
    if coders > MOST_CODERS:
        notes.append(f"Alpha covers all coders, and kappa the {MOST_CODERS} who coded most.")
    return notes

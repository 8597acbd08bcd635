"""Gold labels by majority vote: of several coders, or of the rows that repeat a text.

Votes are kept in long form, a row for each, so that the cost does not grow with the coders.
No rule here depends on the order of the rows.
"""

import numpy as np
import pandas as pd

from unstick.data.cells import key
from unstick.data.dataset import CODER, MOST_CODERS
from unstick.data.formats.spreadsheet import flattened
from unstick.data.labels.mapping import LabelMap
from unstick.data.wording import counted, left_out, listed
from unstick.task import Task


def read_votes(cells: pd.DataFrame, coders: pd.Series | None, task: Task) -> pd.DataFrame:
    """The votes: a `label` and a `coder` for each cell with a label, under its row's index.

    `cells` are the label columns. `coder` is categorical, and missing where none is known.
    """
    label_map = LabelMap(task)
    # A multilabel Task's columns are its labels, unless each holds a coder's lists of labels.
    if len(cells.columns) == 1 or (task.multilabel and not _are_coders(cells, label_map)):
        known = None if coders is None else coders.where(coders != "")
        votes = pd.DataFrame({"label": label_map.read(cells), "coder": known})
        return votes.dropna(subset="label").astype({"coder": "category"})
    each = [
        pd.DataFrame({"label": label_map.read(cells[[name]]).dropna(), "coder": name})
        for name in cells
    ]
    return pd.concat(each).astype({"coder": pd.CategoricalDtype(cells.columns)})


def _are_coders(cells: pd.DataFrame, label_map: LabelMap) -> bool:
    is_label = (label_map.meanings.get(key(name)) for name in cells)
    return not any(is_label) and all(label_map.knows(cells[name]) for name in cells)


def _one_for_each_coder(votes: pd.DataFrame, task: Task) -> pd.DataFrame:
    """A coder who labelled an `item` several times votes once, or not at all if those tie."""
    again = votes.duplicated(["item", "coder"], keep=False) & votes["coder"].notna()
    if not again.any():
        return votes
    repeats = votes[again].reset_index(drop=True)
    ballots = repeats.groupby(["item", "coder"], observed=True).ngroup()
    merged = repeats.assign(label=ballots.map(_majority(repeats["label"], ballots, task)))
    return pd.concat([votes[~again], merged[~ballots.duplicated()].dropna(subset="label")])


def _majority(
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
    won = top.drop_duplicates("item", keep=False).set_index("item")["label"]
    if task.ordered:
        # On a scale, a tie goes to the median, unless that lies between two steps.
        steps = pd.Series(task.encode(votes).argmax(axis=1), votes.index).drop(won.index)
        medians = steps.groupby(level=0).median().map(dict(enumerate(task.names)))
        won = pd.concat([won, medians.dropna().astype(labels.dtype)])
    return pd.concat([alone, won])


def aggregate_votes(
    rows: pd.DataFrame, votes: pd.DataFrame, rulings: pd.Series, task: Task
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The items that have a gold label, the votes on all items, and notes.

    Rows with one `key` are one item. `votes` and the adjudicator's `rulings` are indexed by row.
    """
    rows = rows.assign(item=pd.factorize(rows["key"])[0])
    votes = votes.join(rows["item"], how="inner").reset_index(names="row")
    rulings = rulings[rulings.index.isin(rows.index)]
    items, coders = _merge_repeats(rows), votes["coder"].nunique()
    items["count"] = _copies(rows, votes, task).reindex(items.index, fill_value=1)
    disputed = _as_written(votes, task).groupby("item")["label"].nunique() > 1

    if task.columns.coder:
        # A coder's rows of one text are one vote, and all coders' are one coded row.
        votes = _one_for_each_coder(votes, task).assign(row=lambda votes: votes["item"])
    voted = _majority(votes["label"], votes["item"], task, task.threshold if coders else None)
    ruled = _majority(rulings, rows.loc[rulings.index, "item"], task)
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
        each = _as_written(_one_for_each_coder(votes, task), task)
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


def _merge_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each value of the column `item`, which becomes the index."""
    rows = rows.set_index("item")
    repeated = rows.index.duplicated(keep=False)
    repeats = rows[repeated]
    merged = repeats[~repeats.index.duplicated()].copy()
    for name, column in repeats.items():
        differs = column != merged[name].reindex(repeats.index)
        if differs.any():
            # Any row that names a split decides it.
            values = column[column != ""] if name == "split" else column
            winners = _commonest(values[values.index.isin(repeats.index[differs])])
            merged.loc[winners.index, name] = winners
    return pd.concat([rows[~repeated], merged])


def _commonest(values: pd.Series) -> pd.Series:
    """The commonest value of each item. A tie goes to the one that sorts first."""
    tally = values.rename("value").reset_index().groupby(["item", "value"]).size()
    ranked = tally.sort_values(ascending=False, kind="stable").index.to_frame(index=False)
    return ranked.drop_duplicates("item").set_index("item")["value"]

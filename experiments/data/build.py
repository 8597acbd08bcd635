"""The one path from a raw table and a Task to a Dataset."""

import hashlib

import pandas as pd

from unstick.experiments.data.cells import SPREADSHEET_ERRORS, as_text, folded, key, per_value
from unstick.experiments.data.columns import beside, find_columns
from unstick.experiments.data.dataset import Dataset, NoLabelsError
from unstick.experiments.data.gold import gold_labels
from unstick.experiments.data.infer import infer_task
from unstick.experiments.data.repeats import merge_repeats
from unstick.experiments.data.wording import counted, left_out, listed
from unstick.programs.errors import UnstickError
from unstick.programs.task import Columns, Task

COLUMNS = ["id", "text", "beside", "gold", "count", "group", "split"]
DEVELOPMENT = ["dev", "development", "val", "valid", "validation"]


def build_dataset(name: str, table: pd.DataFrame, task: Task | None, named: Columns) -> Dataset:
    if table.empty:
        raise UnstickError(f"{name} has no rows.")
    table = table.rename(columns=str).reset_index(drop=True)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()].unique()
        raise UnstickError(f"{name} has more than one column called {listed(twice)}.")
    columns = find_columns(table, named, task)
    rows, notes = _texts(table, columns)
    if rows.empty:
        raise UnstickError(f"The column {columns.text!r} of {name} holds no text.")

    coded = [*columns.label, *filter(None, [columns.adjudicated])]
    cells = pd.DataFrame({column: as_text(table[column]) for column in coded}).loc[rows.index]
    if task is None:
        task = infer_task(cells)
        notes.insert(0, _describe(task, columns))
    task = task.model_copy(update={"columns": columns})
    gold, on_labels = gold_labels(cells, task)
    if gold.empty:
        raise NoLabelsError(f"No row of {name} has both a text and a label.")

    rows, on_split = _fix_split(rows.join(gold, how="inner"), columns)
    rows, on_repeats = merge_repeats(rows.drop(columns="folded"), task)
    rows, on_ids = _identify(rows, columns)
    rows = rows[COLUMNS + [column for column in gold.columns if column != "gold"]]
    return Dataset(
        name, task, rows, _checksum(rows), (*notes, *on_labels, *on_split, *on_repeats, *on_ids)
    )


def _texts(table: pd.DataFrame, columns: Columns) -> tuple[pd.DataFrame, list[str]]:
    rows = as_text(table[columns.text]).str.replace("\r\n", "\n").to_frame("text")
    rows["beside"] = beside(table, columns.show)
    rows["folded"] = folded(rows["text"])
    rows["key"] = rows["folded"] + "\n" + folded(rows["beside"]) if columns.show else rows["folded"]
    for role in ("id", "group", "split"):
        column = getattr(columns, role)
        rows[role] = "" if column is None else as_text(table[column]).str.strip()
    blank, lost = rows["folded"] == "", rows["folded"].isin(SPREADSHEET_ERRORS)
    notes = left_out(blank.sum(), "with no text")
    notes += left_out(lost.sum(), "whose text is a spreadsheet error value, such as #NAME?")
    return rows[~blank & ~lost], notes


def _describe(task: Task, columns: Columns) -> str:
    form = ", several to a text" if task.multilabel else ""
    positive = f" {task.names[0]!r} counts as positive." if task.binary else ""
    return (
        f"Texts come from {columns.text!r} and labels from {listed(columns.label)}: "
        f"{listed(task.names)}{form}.{positive}"
    )


def _fix_split(rows: pd.DataFrame, columns: Columns) -> tuple[pd.DataFrame, list[str]]:
    if columns.split is None:
        return rows, []
    given = per_value(rows["split"], key)
    sides = {"": "", "train": "train", "training": "train", "test": "test", "testing": "test"}
    has_test = given.isin(["test", "testing"]).any()
    sides |= dict.fromkeys(DEVELOPMENT, "train" if has_test else "test")
    if strange := set(given.unique()) - set(sides):
        raise UnstickError(
            f"The split column {columns.split!r} holds {listed(sorted(strange))}. "
            "It may hold train, dev, test or nothing. If it is no split, rename it."
        )
    rows = rows.assign(split=given.map(sides).astype("str"))
    notes = []
    if development := given.isin(DEVELOPMENT).sum():
        notes.append(f"Took {counted(development, 'development row')} as {sides['dev']} rows.")
    test = rows["split"] == "test"
    leaked = ~test & test.groupby(rows["folded"], sort=False).transform("any")
    return rows[~leaked], notes + left_out(leaked.sum(), "of training whose text is also in test")


def _identify(rows: pd.DataFrame, columns: Columns) -> tuple[pd.DataFrame, list[str]]:
    """A row without an id of its own is named by its text, since its position could change."""
    notes = []
    if (rows["id"] == "").any() or not rows["id"].is_unique:
        digests = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in rows["key"].tolist()]
        rows = rows.assign(id=digests)
        if columns.id:
            notes.append(f"Ids in {columns.id!r} repeat or are blank, so texts' hashes stand in.")
    rows = rows.assign(group=rows["group"].where(rows["group"] != "", rows["id"]))
    return rows.sort_values("id", ignore_index=True), notes


def _checksum(rows: pd.DataFrame) -> str:
    """Of the rows and not of a file, so that it is the same in any format and order."""
    digest = hashlib.sha256()
    for name in COLUMNS:
        digest.update("\0".join(map(str, rows[name].tolist())).encode() + b"\1")
    return digest.hexdigest()

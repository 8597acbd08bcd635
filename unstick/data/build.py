"""Building a Dataset from a LabelledTable: texts, gold labels, the fixed split and row ids."""

import hashlib

import pandas as pd

from unstick.data.cells import SPREADSHEET_ERRORS, as_text, key, normalised, per_value
from unstick.data.columns import beside
from unstick.data.dataset import CODER, Dataset, NoLabelsError
from unstick.data.formats.nested import as_texts
from unstick.data.labelled import LabelledTable
from unstick.data.labels.infer import infer_task
from unstick.data.labels.voting import aggregate_votes, read_votes
from unstick.data.wording import counted, label_counts, left_out, listed
from unstick.errors import UnstickError
from unstick.task import Columns, Task

COLUMNS = ["id", "text", "beside", "gold", "count", "group", "split"]
DEVELOPMENT = ["dev", "development", "val", "valid", "validation"]


def build_dataset(name: str, table: LabelledTable, task: Task | None) -> Dataset:
    """A Dataset with one row for each distinct labelled text.

    With no Task, one is inferred from the labels. What was merged or left out goes in its notes.
    """
    columns = table.columns
    rows, notes = _texts(table)
    if rows.empty:
        raise UnstickError(f"The column {columns.text!r} of {name} holds no text.")

    coded = [*columns.label, *filter(None, [columns.adjudicated])]
    cells = pd.DataFrame({column: as_text(table.rows[column]) for column in coded}).loc[rows.index]
    task = (task or infer_task(cells, table.multilabel)).model_copy(update={"columns": columns})
    coders = rows.pop("coder")
    votes = read_votes(cells[columns.label], coders if columns.coder else None, task)
    rulings = votes["label"][:0]
    if columns.adjudicated:
        rulings = read_votes(cells[[columns.adjudicated]], None, task)["label"]
    labelled = rows.index.isin(votes.index) | rows.index.isin(rulings.index)
    if not labelled.any():
        raise NoLabelsError(f"No row of {name} has both a text and a label.")
    notes += left_out((~labelled).sum(), "with no label")
    if table.sides is not None and not (rows["split"][labelled] == "test").any():
        raise UnstickError("No row of --test-file has both a text and a label.")

    keys = rows["key"][labelled]
    rows, on_split = _fix_split(rows[labelled], columns)
    rows, votes, on_votes = aggregate_votes(rows.drop(columns="normalised"), votes, rulings, task)
    if rows.empty:
        raise UnstickError(f"The labels of every text of {name} tie. Add an --adjudicated-column.")
    rows, on_ids = _identify(rows, columns)
    votes = votes.assign(id=rows["id"].reindex(votes["item"]).array).drop(columns="item")
    others = _other_columns(table, keys, rows)
    of_coders = [column for column in rows if column.startswith(CODER) or column == "disputed"]
    rows = rows[COLUMNS + of_coders].sort_values("id", ignore_index=True)
    notes = [*table.notes, _describe(table, rows, task), *notes, *on_split, *on_votes, *on_ids]
    return Dataset(
        name, task, rows, _checksum(rows), tuple(notes), votes=votes, other_columns=others
    )


def _texts(table: LabelledTable) -> tuple[pd.DataFrame, list[str]]:
    """The usable texts, with their id, group, split and coder, and notes on those left out."""
    cells, columns = table.rows, table.columns
    rows = as_texts(cells[columns.text]).str.replace("\r\n", "\n").to_frame("text")
    rows["beside"] = beside(cells, columns.show)
    rows["normalised"] = normalised(rows["text"])
    rows["key"] = (
        rows["normalised"] + "\n" + normalised(rows["beside"])
        if columns.show
        else rows["normalised"]
    )
    for role in ("id", "group", "split", "coder"):
        column = getattr(columns, role)
        rows[role] = "" if column is None else as_text(cells[column]).str.strip()
    if table.sides is not None:
        rows["split"] = table.sides
    _check_groups(rows["group"], columns)
    blank, lost = rows["normalised"] == "", rows["normalised"].isin(SPREADSHEET_ERRORS)
    notes = left_out(blank.sum(), "with no text")
    notes += left_out(lost.sum(), "whose text is a spreadsheet error value, such as #NAME?")
    return rows[~blank & ~lost], notes


def _other_columns(table: LabelledTable, keys: pd.Series, items: pd.DataFrame) -> pd.DataFrame:
    """`keys` has the key of each of the table's labelled rows."""
    roles = table.columns
    used = [roles.text, *roles.label, roles.id, roles.split, roles.coder, roles.adjudicated]
    others = table.rows.drop(columns=used, errors="ignore")
    if others.empty:
        return pd.DataFrame()
    first = keys.drop_duplicates()
    return others.loc[first.index].set_axis(first).loc[items["key"]].set_axis(items["id"])


def _check_groups(groups: pd.Series, columns: Columns) -> None:
    named = groups[groups != ""]
    if 1 < len(named) <= 0.75 * len(groups) and named.is_unique:
        raise UnstickError(
            f"The column {columns.group!r} names each group in one row only, and is blank in the "
            "rest, as merged cells are when saved. Fill each name down through its group."
        )


def _describe(table: LabelledTable, rows: pd.DataFrame, task: Task) -> str:
    form = ", several to a text" if task.multilabel else ""
    positive = f" {task.names[0]!r} counts as positive." if task.binary else ""
    return (
        f"{table.summary} That gives {counted(len(rows), 'labelled text')}: "
        f"{label_counts(rows['gold'], task)}{form}.{positive}"
    )


def _fix_split(rows: pd.DataFrame, columns: Columns) -> tuple[pd.DataFrame, list[str]]:
    """The rows with `split` as "train", "test" or "", less training texts that are in test."""
    if (rows["split"] == "").all():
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
    leaked = ~test & test.groupby(rows["normalised"], sort=False).transform("any")
    return rows[~leaked], notes + left_out(leaked.sum(), "of training whose text is also in test")


def _identify(rows: pd.DataFrame, columns: Columns) -> tuple[pd.DataFrame, list[str]]:
    """The rows with unique ids and a group each.

    A row without an id of its own is named by its text, since its position could change.
    """
    notes = []
    if (rows["id"] == "").any() or not rows["id"].is_unique:
        rows = rows.assign(id=[text_id(text) for text in rows["key"].tolist()])
        if columns.id:
            notes.append(f"Ids in {columns.id!r} repeat or are blank, so texts' hashes stand in.")
    return rows.assign(group=rows["group"].where(rows["group"] != "", rows["id"])), notes


def text_id(text: str) -> str:
    """The id of a row that has none of its own: a hash of its normalised text."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _checksum(rows: pd.DataFrame) -> str:
    """A SHA-256 of the rows, which is the same in any file format and order."""
    digest = hashlib.sha256()
    for name in COLUMNS:
        digest.update("\0".join(map(str, rows[name].tolist())).encode() + b"\1")
    return digest.hexdigest()

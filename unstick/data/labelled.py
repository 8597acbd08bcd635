"""A LabelledTable: a user's rows as one plain table, with a column for each role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from unstick.data.cells import as_text, key
from unstick.data.columns import assign_roles, with_inputs
from unstick.data.formats.table import Table
from unstick.data.headings import find_column, matching
from unstick.data.sheet_columns import CHANCE, ORDER, ROW, TEXT, coded_columns
from unstick.data.tools import recognise
from unstick.data.tools.base import ToolTable
from unstick.data.tools.hugging_face import with_class_names
from unstick.data.wording import counted, what_was_read
from unstick.errors import UnstickError
from unstick.settings import several
from unstick.task import Columns, Task


@dataclass(frozen=True)
class LabelledTable:
    """A user's labelled rows as they were read, and which column has which role."""

    rows: pd.DataFrame
    columns: Columns
    #: The sentence that says what was read.
    summary: str
    notes: list[str]
    #: Whether the tool that wrote it shows that a text may have several labels.
    multilabel: bool
    #: What a test file makes of each row, "train" or "test".
    sides: pd.Series | None = None

    @classmethod
    def read(
        cls, table: Table, named: Columns, task: Task | None, inputs: Sequence[list[str]] = ()
    ) -> Self:
        """Read a whole Table, and find the columns that `named` leaves out.

        `inputs` has the input names of each of the user's modules.
        """
        found = recognise(table.whole())
        if found.table.empty:
            raise UnstickError(f"There are no rows in {table.origin}.")
        if found.is_sheet:
            found, named = _as_sheet(found, named, task)
        if task and task.variable and not named.label:
            named = named.model_copy(update={"label": _own_columns(found.table, task)})
        for names in inputs:
            named = with_inputs(named, found.table, names)
        columns = assign_roles(found, named, task, table.has_header)
        rows = found.table.reset_index(drop=True)
        for name in filter(None, [*columns.label, columns.adjudicated]):
            rows[name] = with_class_names(rows[name], table.metadata, task)
        roles: dict[str, Sequence[str | None]] = {
            "texts": [columns.text],
            "labels": columns.label,
            "coders": [columns.coder],
            "groups": [columns.group],
            "the split": [columns.split],
        }
        summary = what_was_read(len(rows), table.origin, found.tool, roles)
        return cls(rows, columns, summary, [*table.notes, *found.notes], found.multilabel)

    def with_test_rows(self, table: Table, task: Task | None) -> Self:
        """These rows to train, and those of another table with the same columns to test."""
        columns = self.columns
        if columns.split and "test" in map(key, set(as_text(self.rows[columns.split]))):
            raise UnstickError(
                f"The column {columns.split!r} marks test rows already, so leave out --test-file."
            )
        # A test file may lack the columns that only a file with several coders needs.
        needed = Columns(text=columns.text, label=columns.label, show=columns.show)
        try:
            test = self.read(table, needed.model_copy(update={"group": columns.group}), task)
        except UnstickError as error:
            raise UnstickError(f"--test-file needs the columns of --dataset. {error}") from None
        shared = [name for name in self.rows if matching(test.rows, name)]
        added = pd.DataFrame({name: test.rows[find_column(test.rows, name)] for name in shared})
        return replace(
            self,
            # As objects, since a cast to a common type could round long ids.
            rows=pd.concat([self.rows.astype(object), added.astype(object)], ignore_index=True),
            summary=f"{self.summary} Read {counted(len(added), 'test row')} of {table.origin}.",
            notes=list(dict.fromkeys([*self.notes, *test.notes])),
            multilabel=self.multilabel or test.multilabel,
            sides=pd.Series(["train"] * len(self.rows) + ["test"] * len(added), dtype="str"),
        )


def _as_sheet(sheet: ToolTable, named: Columns, task: Task | None) -> tuple[ToolTable, Columns]:
    """A sheet for coders, which lacks most of the columns that a task file names in the corpus."""
    table, given = sheet.table, named.model_dump()
    for role in ("label", "coder", "adjudicated", "id", "split") if task else ():
        is_absent = any(name and not matching(table, name) for name in several(given[role]))
        if is_absent and task and given[role] == getattr(task.columns, role):
            del given[role]
    own, coders = coded_columns(table, task)
    is_filled = own is not None and as_text(table[own]).str.strip().any()
    labels = [matching(table, name) for name in given.get("label", ())]
    is_open = not labels or (labels == [[own]] and not is_filled)
    if coders and is_open and not is_filled:
        given["label"] = coders
    elif coders and is_open and task:
        # Beside a single other coder, the variable's own column is a coder's too.
        given |= {"label": [own, *coders] if len(coders) == 1 else coders, "adjudicated": own}
    names = (name for value in given.values() for name in several(value))
    used = {column for name in names for column in matching(table, name)}
    table = table.drop(columns=[*{ROW, CHANCE, ORDER} - used], errors="ignore")
    if named.text and not matching(table, named.text):
        table = table.rename(columns={TEXT: named.text})
    return replace(sheet, table=table), Columns(**given)


def _own_columns(table: pd.DataFrame, task: Task) -> list[str]:
    """A variable's label column has its name. Several labels may have a column each instead."""
    is_spread = task.multilabel and coded_columns(table, task)[0] is None
    return [] if is_spread else [task.variable]

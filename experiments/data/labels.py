"""From raw cells to a Task's labels."""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from unstick.experiments.data.cells import SPREADSHEET_ERRORS, key, number, per_value
from unstick.experiments.data.wording import listed
from unstick.programs.errors import UnstickError
from unstick.programs.task import Task

YES = {"1", "yes", "true", "y"}
NO = {"0", "no", "false", "n"}
# How statistics packages write a missing value. Each can also be a label's name.
MISSING = {"na", "n/a", "nan", "null", "none", "<na>"}


def is_blank(value: str) -> bool:
    return not value.strip() or key(value) in SPREADSHEET_ERRORS


def as_list(cell: str) -> list[str] | None:
    """The items of a cell such as `["a", "b"]`, `['a', 'b']` or `[]`."""
    if cell.strip().startswith("["):
        with suppress(ValueError, SyntaxError):
            # NumPy prints an array with no commas, and Python would join its strings into one.
            items = ast.literal_eval(re.sub(r"'\s+'", "', '", cell.strip()))
            return [str(item) for item in items]
    return None


def parts(cell: str) -> list[str]:
    """The labels in a cell that holds several."""
    items = as_list(cell)
    return [
        part for part in (re.split(r"[,;|\n]", cell) if items is None else items) if part.strip()
    ]


class Codebook:
    """What each raw value means under a Task."""

    def __init__(self, task: Task) -> None:
        self.task = task
        if len({key(name) for name in task.names}) < len(task.names):
            raise UnstickError("labels: two of them read alike in a file, as 1 and 1.0 do.")
        merged: dict[str, str] = {}
        for label, values in task.merge.items():
            for value in values:
                if merged.setdefault(key(value), label) != label:
                    raise UnstickError(f"merge: {value!r} is listed under two labels.")
        self.meanings: dict[str, str | None] = {
            **dict.fromkeys(MISSING | SPREADSHEET_ERRORS | {""}),
            **{key(name): name for name in task.names},
            **merged,
            **{key(value): None for value in task.ignore},
        }

    def one_label(self, column: pd.Series) -> pd.Series:
        """A label for each cell, or a missing value."""
        return self._read(column, self._label).astype("str")

    def several_labels(self, cells: pd.DataFrame) -> pd.Series:
        """A list for each row, or None: from one column of lists, or a 0/1 column for each."""
        named = {column: self.meanings.get(key(column)) for column in cells.columns}
        if len(named) == 1 and not any(named.values()):
            return self._read(cells.iloc[:, 0], self._labels)
        if stray := [column for column, label in named.items() if label is None]:
            raise UnstickError(
                f"The label column {listed(stray)} is not named as a label. A multilabel task "
                "needs one column of lists, or a 0/1 column named as each label."
            )
        if absent := [name for name in self.task.names if name not in named.values()]:
            raise UnstickError(f"There is no column for the label {listed(absent)}.")
        marks = pd.DataFrame({column: self._read(cells[column], self._mark) for column in named})
        marks = marks.astype(float)
        # In a sheet of ticks a blank means no. Where there are zeros too, it means not coded.
        uncoded = (
            marks.isna().any(axis=1) if (marks == 0).any(axis=None) else marks.isna().all(axis=1)
        )
        chosen = np.zeros((len(cells), len(self.task.names)), dtype=bool)
        for column, label in named.items():
            chosen[:, self.task.names.index(str(label))] |= (marks[column] == 1).to_numpy()
        return pd.Series(self.task.decode(chosen), index=cells.index, dtype=object).mask(uncoded)

    def _label(self, value: str) -> str | None:
        if self.task.threshold is not None and self.task.binary and number(key(value)) is not None:
            return self.task.names[0 if self._mark(value) else 1]
        return self.meanings[key(value)]

    def _labels(self, cell: str) -> list[str] | None:
        # Here `3,0` is two labels, and not the number 3.
        if key(cell) not in self.meanings or re.fullmatch(r"\d+,\d+", cell.strip()):
            found = {self.meanings[key(part)] for part in parts(cell)}
        elif self.meanings[key(cell)] or key(cell) in {"none", *map(key, self.task.ignore)}:
            found = {self.meanings[key(cell)]}
        else:
            return None
        return [name for name in self.task.names if name in found]

    def _mark(self, value: str) -> bool | None:
        value = key(value)
        if value in YES | NO | {"x"}:
            return value not in NO
        if is_blank(value) or value in MISSING:
            return None
        share = number(value)
        if self.task.threshold is None or share is None or not 0 <= share <= 1:
            raise KeyError(value)
        # A share of 0.7 that was stored in 32 bits reads as 0.69999999.
        return share >= self.task.threshold - 1e-7

    def _read(self, column: pd.Series, convert: Callable[[str], Any]) -> pd.Series:
        strange: set[str] = set()

        def attempt(value: str) -> Any:
            try:
                return convert(value)
            except KeyError as error:
                strange.add(error.args[0])

        converted = per_value(column, attempt)
        if not strange:
            return converted
        if self.task.threshold is not None:
            cure = "With a threshold, each value is a share from 0 to 1."
        elif convert == self._mark:
            cure = "It should hold 0 or 1, or shares of raters with a threshold in the task file."
        else:
            cure = (
                f"The labels are {listed(self.task.names)}. "
                "List other values under [merge] or ignore in the task file."
            )
        raise UnstickError(f"The column {column.name!r} holds {listed(sorted(strange))}. {cure}")

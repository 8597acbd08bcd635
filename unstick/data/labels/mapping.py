"""Mapping the raw values of a label column to a Task's labels."""

import ast
import re
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from itertools import compress, filterfalse
from typing import Any

import numpy as np
import pandas as pd

from unstick.data.cells import SPREADSHEET_ERRORS, key, number, per_value
from unstick.data.wording import listed
from unstick.errors import UnstickError
from unstick.task import Task

YES = {"1", "yes", "true", "y"}
NO = {"0", "no", "false", "n"}
# How statistics packages write a missing value. Each can also be a label's name.
MISSING = {"na", "n/a", "nan", "null", "none", "<na>"}
SEPARATOR = re.compile(r"[,;|\n]")
# These join labels too, but are as often part of one, as in `C#` or `food & drink`.
RARE_SEPARATORS = [re.compile(r"[#+/&]| and "), re.compile(r"\s+")]
BIT = r"(?:[01](?:\.0*)?|true|false)"
# Without brackets, `1,0` is a number.
VECTOR = re.compile(rf"[\[(] ?{BIT}(?:[ ,]+{BIT})+ ?[\])]|{BIT}(?:[ ,;|]+{BIT}){{2,}}")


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
    return [part for part in (SEPARATOR.split(cell) if items is None else items) if part.strip()]


def joined_labels(cell: str, labels: Container[str]) -> list[str]:
    """The pieces of a cell such as `joy+fear`, if each of them is one of the labels."""
    splits = (separator.split(cell.strip()) for separator in RARE_SEPARATORS)
    return next((own for own in splits if len(own) > 1 and all(key(p) in labels for p in own)), [])


def as_vectors(cells: Iterable[str]) -> dict[str, list[bool]]:
    """Each cell's marks, if all cells are vectors of one length, such as `[1, 0, 1]`."""
    vectors = {}
    for cell in filterfalse(is_blank, cells):
        if not VECTOR.fullmatch(plain := key(cell.replace('"', ""))):
            return {}
        vectors[cell] = [bit[0] in "1t" for bit in re.findall(BIT, plain)]
    return vectors if len(set(map(len, vectors.values()))) == 1 else {}


class LabelMap:
    """A map from raw values to a Task's labels, by their names, `merge` and `ignore`.

    For example, `LabelMap(task).read(table[["label"]])` gives "toxic" for " Toxic.".
    """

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

    def knows(self, column: pd.Series) -> bool:
        """Whether every value of a label column has a meaning."""
        with suppress(UnstickError):
            self._read(column, self._labels if self.task.multilabel else self._label)
            return True
        return False

    def read(self, cells: pd.DataFrame) -> pd.Series:
        """Each row's label, or its list of labels in a multilabel Task. Missing if not coded."""
        if self.task.multilabel:
            return self._several_labels(cells)
        return self._read(self._by_position(cells.iloc[:, 0]), self._label).astype("str")

    def _several_labels(self, cells: pd.DataFrame) -> pd.Series:
        """A list for each row, or None: from one column of lists, or a 0/1 column for each."""
        named = {column: self.meanings.get(key(column)) for column in cells.columns}
        # The columns of a file with no header are numbered, and so may labels be.
        if len(named) == 1 and (not any(named.values()) or cells.columns[0].isdigit()):
            return self._read(self._by_position(cells.iloc[:, 0]), self._labels)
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

    def _by_position(self, column: pd.Series) -> pd.Series:
        """Vectors of 0 and 1 as lists of labels, in the Task's order."""
        names, vectors = self.task.names, as_vectors(column.unique())
        if not vectors or all(key(cell) in self.meanings for cell in vectors):
            return column
        if (length := len(next(iter(vectors.values())))) != len(names):
            raise UnstickError(
                f"The column {column.name!r} holds vectors of {length} marks, and the task has "
                f"{len(names)} labels. List one label for each position, in order."
            )
        lists = {cell: repr(list(compress(names, marks))) for cell, marks in vectors.items()}
        return column.map(lambda cell: lists.get(cell, cell))

    def _label(self, value: str) -> str | None:
        if key(value) not in self.meanings and len(items := parts(value)) < 2:
            value = "".join(items) if as_list(value) is not None else value
        if self.task.threshold is not None and self.task.binary and number(key(value)) is not None:
            return self.task.names[0 if self._mark(value) else 1]
        return self.meanings[key(value)]

    def _labels(self, cell: str) -> list[str] | None:
        # Here `3,0` is two labels, and not the number 3.
        if key(cell) not in self.meanings or re.fullmatch(r"\d+,\d+", cell.strip()):
            found = {
                self.meanings[key(label)] for part in parts(cell) for label in self._split(part)
            }
        elif self.meanings[key(cell)] or key(cell) in {"none", *map(key, self.task.ignore)}:
            found = {self.meanings[key(cell)]}
        else:
            return None
        return [name for name in self.task.names if name in found]

    def _split(self, part: str) -> list[str]:
        known = self.meanings
        return [part] if key(part) in known else (joined_labels(part, known) or [part])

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
            if not self.task.multilabel and any(len(parts(value)) > 1 for value in strange):
                cure += " If a text can have several, set multilabel = true."
        raise UnstickError(f"The column {column.name!r} holds {listed(sorted(strange))}. {cure}")

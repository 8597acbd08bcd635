"""Reading a sheet that people have filled in."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.data.cells import as_text
from unstick.data.files import FileOrFrame, read_table
from unstick.data.formats.spreadsheet import restored
from unstick.data.headings import find_column, matching, respelled
from unstick.data.labels.mapping import LabelMap
from unstick.data.sheet_columns import (
    CHANCE,
    LABEL,
    ORDER,
    ROW,
    SPLIT,
    TEXT,
    coded_columns,
)
from unstick.task import Task


def read_sheet(source: FileOrFrame, task: Task) -> pd.DataFrame:
    """A sheet with three more columns: `text`, `coded` and `gold`, which a tie lacks too."""
    sheet = source if isinstance(source, pd.DataFrame) else read_table(source)
    sheet = respelled(sheet, [ROW, CHANCE, ORDER, SPLIT]).dropna(how="all").reset_index(drop=True)
    shares = label_shares(sheet, task)
    is_coded = np.isfinite(shares).all(axis=1)
    is_decided = np.isin(shares, (0, 1)).all(axis=1)
    gold = pd.Series(task.decode(shares == 1), dtype=object if task.multilabel else "str")
    named = task.columns.text or TEXT
    text = find_column(sheet, named if matching(sheet, named) else TEXT)
    return sheet.assign(
        gold=gold.where(is_decided), coded=is_coded, text=as_text(sheet[text]).map(restored)
    )


def label_columns(sheet: pd.DataFrame, task: Task) -> list[list[str]]:
    """The coders' columns and then the variable's own, or else those that the Task names."""
    own, coders = coded_columns(sheet, task)
    named = (find_column(sheet, name) for name in task.columns.label or [task.variable or LABEL])
    return list(filter(None, [coders, [own] if own else []])) or [list(named)]


def label_shares(sheet: pd.DataFrame, task: Task) -> NDArray[np.float64]:
    """For each row and label: 1 or 0 by the coders' majority, a part where they tie, or NaN.

    The variable's own column wins over its coders' columns.
    """
    label_map, shares = LabelMap(task), np.full((len(sheet), len(task.labels)), np.nan)
    for columns in label_columns(sheet, task):
        given = [label_map.read(as_text(sheet[name]).to_frame()) for name in columns]
        votes = np.sum([task.encode(labels) for labels in given], axis=0)
        voters = np.sum([labels.notna() for labels in given], axis=0)[:, None]
        shares = np.where(voters > 0, _majority(votes, voters, task), shares)
    return shares


def _majority(votes: NDArray[np.intp], voters: NDArray[np.intp], task: Task) -> NDArray[np.float64]:
    if task.threshold is not None:
        on = np.asarray(votes >= task.threshold * voters, dtype=float)
        return on if task.multilabel else np.c_[on[:, 0], 1 - on[:, 0]]
    if task.multilabel:
        return np.asarray(0.5 + np.sign(2 * votes - voters) / 2)
    is_top = votes == votes.max(axis=1, keepdims=True)
    return np.asarray(is_top / is_top.sum(axis=1, keepdims=True))

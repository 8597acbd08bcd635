"""A Task for a file that comes without one: the labels are those in the data."""

import re
from collections import Counter

import pandas as pd

from unstick.data.cells import key, number, tidy
from unstick.data.labels.checks import check_cells, check_classes, check_not_joined, check_strays
from unstick.data.labels.mapping import MISSING, NO, YES, as_list, is_blank, parts
from unstick.data.wording import listed
from unstick.task import Task

# Likelier one number than two labels.
DECIMAL_COMMA = re.compile(r"0,\d+|\d+,0+")


def infer_task(cells: pd.DataFrame, multilabel: bool) -> Task:
    """A Task whose labels are the values found in the data.

    `cells` are the label columns, as text. `multilabel` is true if that is known already.
    """
    where = f"The column {listed(cells.columns)}"
    values: Counter[str] = Counter()
    for _, column in cells.items():
        values.update({cell: n for cell, n in column.value_counts().items() if not is_blank(cell)})
    check_cells(values, where)
    multilabel = multilabel or _holds_several(values)
    spellings: Counter[str] = Counter()
    for cell, count in values.items():
        for value in parts(cell) if multilabel or as_list(cell) is not None else [cell]:
            spellings[tidy(value)] += count

    names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    # A label is named by its commonest spelling, and lower case wins a tie.
    for spelling in sorted(spellings, key=lambda spelling: (spellings[spelling], spelling)):
        names[key(spelling)] = (
            key(spelling) if key(spelling) in YES | NO else spelling.rstrip(".") or spelling
        )
        counts[key(spelling)] += spellings[spelling]
    found = set(names)
    coded = found - MISSING
    # Among words, `NA` is a label. Among numbers or truth values, it is a missing one.
    if len(coded) > 1 and all(number(v) is not None or v in {"true", "false"} for v in coded):
        found = coded
    check_classes(found, where)
    check_strays({value: counts[value] for value in found})
    if not multilabel and all(as_list(cell) is None for cell in values):
        check_not_joined(found, where)

    order = sorted(found, key=lambda value: (number(value) is None, number(value) or 0, value))
    if len(order) == 2 and not multilabel:
        order.sort(key=lambda value: (value not in YES or not found & NO, counts[value]))
    return Task(labels={names[value]: "" for value in order}, multilabel=multilabel)


def _holds_several(values: Counter[str]) -> bool:
    """Whether a cell lists several labels, or joins some that also stand alone: `joy, fear`."""
    alone = {key(cell) for cell in values}
    return any(
        len(found := parts(cell)) > 1
        and (as_list(cell) is not None or all(key(part) in alone for part in found))
        for cell in values
        if not DECIMAL_COMMA.fullmatch(cell.strip())
    )

"""A Task for a file that comes without one: the labels are those in the data."""

import re
from collections import Counter
from difflib import SequenceMatcher

import pandas as pd

from unstick.experiments.data.cells import key, number, tidy
from unstick.experiments.data.labels import MISSING, NO, YES, as_list, is_blank, parts
from unstick.experiments.data.wording import listed
from unstick.programs.errors import UnstickError
from unstick.programs.task import LONGEST_LABEL, MAX_LABELS, Task

# Likelier one number than two labels.
DECIMAL_COMMA = re.compile(r"0,\d+|\d+,0+")
# Rows of a label that may be a slip, and of one that it may be a slip for.
RARE, COMMON = 2, 10
ALIKE = 0.85


def infer_task(cells: pd.DataFrame) -> Task:
    """`cells` are the label columns, as text."""
    values: Counter[str] = Counter()
    for _, column in cells.items():
        values.update({cell: n for cell, n in column.value_counts().items() if not is_blank(cell)})
    multilabel = _holds_several(values)
    spellings: Counter[str] = Counter()
    for cell, count in values.items():
        for value in parts(cell) if multilabel else [cell]:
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
    _check(found, f"The column {listed(cells.columns)}")

    _check_strays({value: counts[value] for value in found})

    order = sorted(found, key=lambda value: (number(value) is None, number(value) or 0, value))
    if len(order) == 2 and not multilabel:
        order.sort(key=lambda value: (value not in YES or not found & NO, counts[value]))
    return Task(labels={names[value]: "" for value in order}, multilabel=multilabel)


def _holds_several(values: Counter[str]) -> bool:
    """Whether cells are lists, or join labels that also stand alone, as `joy, fear` does."""
    if any(as_list(cell) is not None for cell in values):
        return True
    alone = {key(cell) for cell in values}
    return any(
        len(found := parts(cell)) > 1 and all(key(part) in alone for part in found)
        for cell in values
        if not DECIMAL_COMMA.fullmatch(cell.strip())
    )


def _check(found: set[str], where: str) -> None:
    if not found:
        raise UnstickError(f"{where} holds no labels.")
    if len(longest := max(found, key=len)) > LONGEST_LABEL:
        raise UnstickError(
            f"{where} holds {longest[:40]!r}..., and a label has at most {LONGEST_LABEL} "
            "characters. Correct it, or name the right column with --label-column."
        )
    if len(found) == 1:
        raise UnstickError(f"{where} holds only one class, {listed(found)}. A task needs two.")
    shares = [number(value) for value in found]
    if len(found) > 2 and all(share is not None and 0 <= share <= 1 for share in shares):
        raise UnstickError(
            f"{where} holds shares, such as {listed(sorted(found)[1:2])}. "
            "Give a task file with two labels and a threshold."
        )
    if len(found) > MAX_LABELS:
        raise UnstickError(
            f"{where} holds {len(found):,} different values, and a task has at most "
            f"{MAX_LABELS} labels. Name the right column with --label-column."
        )


def _check_strays(counts: dict[str, int]) -> None:
    """A typing slip would become a class, which the winner would then give to other texts."""
    common = [value for value, count in counts.items() if count >= COMMON]
    doubts = []
    for value in sorted(value for value, count in counts.items() if count <= RARE):
        if not common or any(map(str.isdigit, value)):
            continue
        like = [other for other in common if _is_slip(value, other)]
        if like:
            doubts.append(f"{value!r} (a slip for {like[0]!r}?)")
        elif any(map(str.isalnum, common[0])) and not any(map(str.isalnum, value)):
            doubts.append(f"{value!r} (no label?)")
    if doubts:
        raise UnstickError(
            f"These stand in only a row or two: {', '.join(doubts[:10])}. Correct them, or give "
            "a task file that lists the `labels`, and has a `merge` or `ignore` for the rest."
        )


def _is_slip(value: str, label: str) -> bool:
    """A word cut short, or a letter more, less or wrong. `informal` is no slip for `formal`."""
    cut_short = len(value) > 2 and label.startswith(value) and label[len(value)].isalpha()
    near = abs(len(value) - len(label)) <= 1 and value[0] == label[0]
    return cut_short or (near and SequenceMatcher(None, value, label).ratio() >= ALIKE)

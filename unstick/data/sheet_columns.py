"""The columns of the sheets that people code, and of the corpora that `annotate` labels."""

import re
from collections.abc import Iterable

import pandas as pd

from unstick.data.cells import as_text
from unstick.data.headings import matching
from unstick.data.labels.mapping import LabelMap
from unstick.task import Task, normalise

ROW, TEXT, LABEL, CHANCE, ORDER, SPLIT = "row", "text", "label", "chance", "draw_order", "split"
OWN_COLUMNS = (ROW, TEXT, LABEL, CHANCE, ORDER, SPLIT)
#: What `annotate` adds for each variable, after a prefix.
ADDED = ["prediction", "confidence", "status", "shortened"]
#: The column, always false, that marks a corpus as labelled from a codebook alone.
MEASURED = "measured"
# After a variable's name, these make a column about the coding, and not a coder's.
ABOUT_CODING = r"confiden|certain|sure|note|comment|reason|difficult"


def is_sheet(table: pd.DataFrame) -> bool:
    """Whether Unstick wrote it for coders."""
    own = {name for name in OWN_COLUMNS if matching(table, name)}
    return {ROW, TEXT} <= own and bool({LABEL, CHANCE, SPLIT} & own)


def prefix_of(task: Task, prefix: str) -> str:
    return f"{prefix}{task.variable}_" if task.variable else prefix


def prefixes(columns: Iterable[str]) -> list[str]:
    """The prefix of each set of columns that `annotate` has added, in lower case."""
    names = [normalise(str(name)) for name in columns]
    found = (name.removesuffix("prediction") for name in names if name.endswith("prediction"))
    return [prefix for prefix in found if f"{prefix}status" in names]


def added_columns(columns: Iterable[str]) -> set[str]:
    """The columns that `annotate` has added."""
    names = {name: normalise(str(name)) for name in columns}
    return {
        name
        for prefix in prefixes(names)
        for name, plain in names.items()
        if plain.startswith(f"{prefix}p:") or plain in (prefix + added for added in ADDED)
    }


def coded_columns(table: pd.DataFrame, task: Task | None) -> tuple[str | None, list[str]]:
    """A variable's own column, if it is there, and those of its coders, such as `stance_ann`."""
    name = normalise((task and task.variable) or LABEL)
    own = next(iter(matching(table, name)), None)
    longer = [other for other in map(normalise, task.codebook if task else ()) if other > name]
    predictions = added_columns(table)

    def begins(column: str, start: str) -> bool:
        return bool(re.match(rf"{re.escape(start)}([\W_]|\d+$|$)", normalise(column)))

    def holds_labels(column: str) -> bool:
        # By its commonest value, so that a slip is reported and does not hide the coder.
        usual = as_text(table[column]).str.strip().loc[lambda cells: cells != ""].mode()[:1]
        return len(usual) > 0 and (task is None or LabelMap(task).knows(usual))

    coders = [
        column
        for column in table
        if begins(column, name) and column != own and column not in predictions
        if not re.search(ABOUT_CODING, normalise(column).removeprefix(name))
        if not any(begins(column, other) for other in longer) and holds_labels(column)
    ]
    return own, coders

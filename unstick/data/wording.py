"""Counts and lists for notes and errors."""

from collections.abc import Iterable, Mapping

import pandas as pd

from unstick.task import Task

MOST_COUNTED_LABELS = 50


def counted(count: int, noun: str = "row") -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(values: Iterable[object], most: int = 12) -> str:
    """Values in quotes, separated by commas. Beyond `most`, the rest are counted."""
    names = [repr(str(value)[:40]) for value in values]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def left_out(count: int, why: str, noun: str = "row") -> list[str]:
    """The note that so many rows were left out, or no note for a count of 0."""
    return [f"Left out {counted(count, noun)} {why}."] if count else []


def what_was_read(
    rows: int, origin: str, tool: str, columns: Mapping[str, Iterable[str | None]]
) -> str:
    """The sentence that says what was read.

    For example: Read 12 rows of a.csv: texts from 'tweet', labels from 'code'.
    """
    named = {role: listed(filter(None, names)) for role, names in columns.items()}
    roles = ", ".join(f"{role} from {names}" for role, names in named.items() if names)
    return f"Read {counted(rows)} of {origin}{f' ({tool})' if tool else ''}: {roles}."


def label_counts(gold: pd.Series, task: Task) -> str:
    """How many rows have each label, as text.

    For example: 'toxic' 4, 'normal' 8.
    """
    counts = (gold.explode() if task.multilabel else gold).value_counts()
    each = [f"{name!r} {counts.get(name, 0):,}" for name in task.names[:MOST_COUNTED_LABELS]]
    rest = len(task.names) - len(each)
    return ", ".join(each) + (f" and {counted(rest, 'more label')}" if rest else "")

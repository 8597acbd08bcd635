"""Counts and lists for notes and errors."""

from collections.abc import Iterable, Mapping

import pandas as pd

from unstick.programs.task import Task

MOST_COUNTED_LABELS = 50


def counted(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(values: Iterable[object], most: int = 12) -> str:
    names = [repr(str(value)[:40]) for value in values]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def left_out(count: int, why: str, noun: str = "row") -> list[str]:
    return [f"Left out {counted(count, noun)} {why}."] if count else []


def what_was_read(
    rows: int, origin: str, tool: str, columns: Mapping[str, Iterable[str | None]]
) -> str:
    """For example: Read 12 rows of a.csv: texts from 'tweet', labels from 'code'."""
    named = {role: listed(filter(None, names)) for role, names in columns.items()}
    roles = ", ".join(f"{role} from {names}" for role, names in named.items() if names)
    return f"Read {counted(rows)} of {origin}{f' ({tool})' if tool else ''}: {roles}."


def label_counts(gold: pd.Series, task: Task) -> str:
    """For example: 'toxic' 4, 'normal' 8."""
    counts = (gold.explode() if task.multilabel else gold).value_counts()
    each = [f"{name!r} {counts.get(name, 0):,}" for name in task.names[:MOST_COUNTED_LABELS]]
    rest = len(task.names) - len(each)
    return ", ".join(each) + (f" and {counted(rest, 'more label')}" if rest else "")

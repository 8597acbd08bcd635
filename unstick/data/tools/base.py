"""What the reader of each labelling tool returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class ToolTable:
    """A labelling tool's file as a plain table, with what its columns are for."""

    #: The tool's name, or "" if there is none to tell the user of.
    tool: str
    #: A row for each coder and item, with no nested columns.
    table: pd.DataFrame
    #: The columns that may hold the text, and those that may hold the label. None means any.
    texts: list[str] | None = None
    labels: list[str] | None = None
    coder: str | None = None
    #: Whether the tool shows that a text may have several labels, or none.
    multilabel: bool = False
    #: How many rows below the column names were headings too.
    header_rows: int = 0
    #: Whether Unstick wrote it for coders.
    is_sheet: bool = False
    notes: Sequence[str] = ()


def starting(table: pd.DataFrame, prefix: str) -> list[str]:
    """The names of the columns that start with `prefix`."""
    return [name for name in table.columns if name.startswith(prefix)]

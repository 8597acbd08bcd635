"""From texts, or from a user's table, to the Items that a Program reads."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unstick.programs.errors import unknown
from unstick.programs.prompt import Item
from unstick.programs.task import Columns, fold


def as_items(texts: Iterable[Any] | pd.DataFrame, columns: Columns | None = None) -> list[Item]:
    """A table has the Task's `columns`, or else `text` and `beside`, as a Dataset's rows do."""
    if isinstance(texts, str):
        return [Item(texts)]
    if not isinstance(texts, pd.DataFrame):
        return [text if isinstance(text, Item) else Item(cell_text(text)) for text in texts]
    columns = columns or Columns()
    if "beside" in texts:
        name, shown = "text", texts["beside"]
    else:
        name = columns.text if columns.text and columns.text in texts else "text"
        shown = beside(texts, columns.show)
    return list(map(Item, map(cell_text, texts[find_column(texts, name)]), map(cell_text, shown)))


def beside(table: pd.DataFrame, show: Sequence[str]) -> pd.Series:
    """The shown columns of each row as "name: value" lines. Blank cells have no line."""
    lines = pd.Series("", index=table.index, dtype="str")
    for name in show:
        cells = map(cell_text, table[find_column(table, name)].tolist())
        values = pd.Series(cells, table.index, dtype="str").str.replace("\r\n", "\n").str.strip()
        lines += (f"{name.strip()}: " + values + "\n").where(values != "", "")
    return lines.str.removesuffix("\n")


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column of that name, whatever its case and spacing."""
    if name in table.columns:
        return name
    matches = [str(column) for column in table.columns if fold(str(column)) == fold(name)]
    if len(matches) != 1:
        raise unknown("column", name, map(str, table.columns))
    return matches[0]


def cell_text(value: Any) -> str:
    """A missing value becomes "", a whole number has no decimals, and a list becomes JSON."""
    if isinstance(value, str):
        # JSON can hold half of an emoji, which no tokenizer accepts.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list | tuple | set | np.ndarray):
        return json.dumps([cell_text(part) for part in value], ensure_ascii=False)
    if pd.isna(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)

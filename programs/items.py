"""From texts, or from a user's table, to the Items that a Program reads."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from unstick.data.cells import cell_text
from unstick.data.columns import beside
from unstick.data.headings import find_column
from unstick.programs.prompts.prompt import Item
from unstick.task import Columns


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
    own = texts[find_column(texts, name)]
    return list(map(Item, map(cell_text, own), map(cell_text, shown), strict=True))

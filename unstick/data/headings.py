"""Finding a column by its heading, whatever case and spacing that was saved in."""

from collections.abc import Iterable

import pandas as pd

from unstick.errors import unknown
from unstick.task import normalise


def matching(table: pd.DataFrame, name: str | None) -> list[str]:
    """The columns that `name` may mean. One of that very spelling is the only one."""
    if not name or name in table:
        return [name] if name else []
    return [column for column in table if normalise(str(column)) == normalise(name)]


def find_column(table: pd.DataFrame, name: str) -> str:
    """The one column of that name."""
    if len(found := matching(table, name)) != 1:
        raise unknown("column", name, map(str, table.columns))
    return found[0]


def respelled(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The table with those of these columns that it has under these very names."""
    return table.rename(columns={own: name for name in names for own in matching(table, name)[:1]})

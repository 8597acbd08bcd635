"""A user's other columns as a few categories each, by which results are broken down."""

import pandas as pd

from unstick.data.cells import as_text, number

MOST_CATEGORIES = 20
# A rarer value says little, and may name a person, as may one with an @.
LEAST_ROWS = 5
OTHER, BLANK = "(other)", "(blank)"


def categories(columns: pd.DataFrame) -> pd.DataFrame:
    """Numbers and dates become quartiles, and rare values one category. Constant columns go."""
    found = {name: _categories(as_text(cells).str.strip()) for name, cells in columns.items()}
    return pd.DataFrame({n: own for n, own in found.items() if own.nunique() > 1}, columns.index)


def _categories(cells: pd.Series) -> pd.Series:
    filled = cells[cells != ""]
    if filled.nunique() > MOST_CATEGORIES and (order := _in_order(filled)) is not None:
        ordered = filled[order.sort_values().index]
        quartiles = ordered.groupby((order.rank(method="min") - 1) * 4 // len(order))
        ranges = quartiles.transform("first") + " to " + quartiles.transform("last")
        return ranges.reindex(cells.index, fill_value=BLANK)
    counts = filled.value_counts()
    common = counts.index[(counts >= LEAST_ROWS) & ~counts.index.str.contains("@")][
        :MOST_CATEGORIES
    ]
    shown = cells.str.slice(0, 80).where(cells.isin(common), OTHER)
    return shown.mask(cells == "", BLANK)


def _in_order(cells: pd.Series) -> pd.Series | None:
    """The cells as numbers or dates, if they all are."""
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    return next((own for own in (cells.map(number), dates) if own.notna().all()), None)

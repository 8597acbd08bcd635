"""A user's other columns as a few categories each, by which results are broken down."""

import pandas as pd

from unstick.data.cells import as_text, number

MOST_CATEGORIES = 20
# A rarer value says little, and may name a person.
LEAST_ROWS = 5
OTHER, BLANK = "(other)", "(blank)"


def categories(columns: pd.DataFrame) -> pd.DataFrame:
    """Many numbers become quartiles, and rare values one category. A column of one is left out."""
    found = {name: _categories(as_text(cells).str.strip()) for name, cells in columns.items()}
    return pd.DataFrame({n: own for n, own in found.items() if own.nunique() > 1}, columns.index)


def _categories(cells: pd.Series) -> pd.Series:
    filled = cells[cells != ""]
    if filled.nunique() > MOST_CATEGORIES and (numbers := filled.map(number)).notna().all():
        numbers = numbers.astype(float)
        quartiles = numbers.groupby(numbers.rank(pct=True, method="min").mul(4).sub(1e-9) // 1)
        ends = (quartiles.transform(end).map("{:g}".format) for end in ("min", "max"))
        return next(ends).str.cat(next(ends), " to ").reindex(cells.index, fill_value=BLANK)
    counts = filled.value_counts()
    common = counts.index[counts >= LEAST_ROWS][:MOST_CATEGORIES]
    shown = cells.str.slice(0, 80).where(cells.isin(common), OTHER)
    return shown.mask(cells == "", BLANK)

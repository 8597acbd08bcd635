"""Repeats merge into one row. No rule here depends on the order of the rows."""

import pandas as pd


def merge_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each value of the column `item`, which becomes the index."""
    rows = rows.set_index("item")
    repeated = rows.index.duplicated(keep=False)
    repeats = rows[repeated]
    merged = repeats[~repeats.index.duplicated()].copy()
    for name, column in repeats.items():
        differs = column != merged[name].reindex(repeats.index)
        if differs.any():
            # Any row that names a split decides it.
            values = column[column != ""] if name == "split" else column
            winners = _commonest(values[values.index.isin(repeats.index[differs])])
            merged.loc[winners.index, name] = winners
    return pd.concat([rows[~repeated], merged])


def _commonest(values: pd.Series) -> pd.Series:
    """The commonest value of each item. A tie goes to the one that sorts first."""
    tally = values.rename("value").reset_index().groupby(["item", "value"]).size()
    ranked = tally.sort_values(ascending=False, kind="stable").index.to_frame(index=False)
    return ranked.drop_duplicates("item").set_index("item")["value"]

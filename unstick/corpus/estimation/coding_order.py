"""Whether a partly coded sheet is still a random sample: the first rows drawn must be coded."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats

from unstick.data.cells import as_text, normalised, number
from unstick.data.sheet_columns import CHANCE, ORDER, ROW
from unstick.errors import UnstickError

# How seldom a sheet with no record of its order may be refused by mere chance.
FALSE_REFUSALS = 1e-4


def check_coded_in_order(
    sheet: pd.DataFrame, corpus_rows: Iterable[pd.DataFrame], multilabel: bool
) -> None:
    """Raise if the coded rows of a sheet are not the first ones drawn.

    `corpus_rows` gives the corpus's own columns for the sheet's rows, in parts.
    """
    coded = sheet["coded"]
    if coded.all():
        return
    hint = ", with `none` where no label applies" if multilabel else ""
    order = _known_order(sheet)
    in_order = coded if order is None else coded[order.sort_values().index]
    if len(gaps := in_order.index[~in_order & in_order[::-1].cummax()[::-1]]):
        remedy = f"Sort it by `{ORDER}`, and give" if ORDER in sheet else "Give"
        raise UnstickError(
            f"The coded rows are no random sample: in the order of the draw, {len(gaps)} rows are "
            f"skipped (the first has `{ROW}` {sheet[ROW][gaps[0]]:.0f}). They are blank, or have a "
            f"value that the task ignores. {remedy} each its likeliest label{hint}, or "
            "code the whole sheet."
        )
    if order is None and (column := _sorted_by(pd.concat(corpus_rows).loc[sheet.index], coded)):
        raise UnstickError(
            f"The coded rows are no random sample: they differ from the blank ones in {column}, "
            f"as when a sheet is sorted and then coded in part. Code the whole sheet{hint}."
        )


def _known_order(sheet: pd.DataFrame) -> pd.Series | None:
    """Each row's place in the draw. A sheet of 0.1.0 has none, but may show the default seed."""
    if ORDER in sheet:
        return sheet[ORDER]
    rows = sheet[ROW].astype(int)
    lots = pd.Series(np.random.default_rng(0).random(rows.max())[rows - 1], rows.index)
    order = pd.Series(range(len(rows)), lots.sort_values().sample(frac=1, random_state=0).index)
    # The rows with the lowest lots are drawn. Under another seed, these lots would be uniform.
    lowness = -np.log(lots.groupby(sheet[CHANCE]).transform("max")).sum()
    return order if stats.gamma.sf(lowness, sheet[CHANCE].nunique()) < FALSE_REFUSALS**2 else None


def _sorted_by(corpus_rows: pd.DataFrame, coded: pd.Series) -> str | None:
    """What sets the coded rows apart: Fisher's test at every cut of every way to sort them."""
    keys = {f"`{ROW}`": corpus_rows.index.to_series()}
    for name in corpus_rows:
        cells = normalised(as_text(corpus_rows[name]))
        numbers = cells.map(number).astype(float)
        keys[f"`{name}`"] = numbers.fillna(np.inf) if numbers.notna().mean() > 0.5 else cells
        keys[f"the length of `{name}`"] = cells.str.len()
    p_values = {}
    for name, key in keys.items():
        rows, done = coded.groupby(key.to_numpy()).agg(["size", "sum"]).cumsum().to_numpy().T
        chance = stats.hypergeom(len(coded), coded.sum(), rows)
        p_values[name] = 2 * len(rows) * min(chance.cdf(done).min(), chance.sf(done - 1).min())
    name = min(p_values, key=p_values.__getitem__)
    return name if p_values[name] * len(keys) < FALSE_REFUSALS else None

"""A regression whose outcome is a label, corrected for the annotator's errors."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from formulaic import Formula, model_matrix
from formulaic.errors import FormulaicError
from numpy.typing import NDArray
from scipy.special import expit, stdtr, stdtrit

from unstick.corpus.estimation.correction import Coded, logistic
from unstick.data.cells import as_text, numbers
from unstick.data.wording import listed
from unstick.errors import UnstickError
from unstick.evaluation.uncertainty import ALPHA, LEAST_GROUPS
from unstick.objectives import Floats

ROWS_A_TERM, LEAST_SUPPORT = 10, 12
# How statistics packages write a missing number.
NO_NUMBER = {"", ".", "na", "n/a", "nan", "null"}
# Log-odds beyond this mean that a coefficient has no finite value.
ENDLESS = 15


def columns_of(terms: str, among: Iterable[str] = ()) -> list[str]:
    """The columns that a formula's right side reads. Those in `scale(x)` are only found `among`."""
    words = {word.strip("`") for word in re.findall(r"`.*?`|\w+", terms)}
    try:
        return sorted(Formula(terms).required_variables | words.intersection(among))
    except (FormulaicError, SyntaxError) as error:
        raise _unreadable(error) from None


def design_matrix(terms: str, rows: pd.DataFrame, coded: pd.Index) -> pd.DataFrame:
    """A column for each term, without the rows that lack a value."""
    rows = pd.DataFrame({name: _typed(cells) for name, cells in rows.items()}, rows.index)
    # The coded rows come first, since a term for each of a million values would not fit in memory.
    found, count = (small := _design(terms, rows[rows.index.isin(coded)])).shape
    if not 0 < count <= found / ROWS_A_TERM:
        raise UnstickError(
            f"The formula has {count:,} terms, such as {listed(small.columns[-3:])}. Each needs "
            f"{ROWS_A_TERM} coded rows, and {found:,} have all its columns."
        )
    design = _design(terms, rows)
    own = design[design.index.isin(coded)].to_numpy()
    is_new = (
        np.abs(np.diag(np.linalg.qr(own, "r"))) > 1e-9 * np.linalg.norm(own, axis=0)[: len(own)]
    )
    if not is_new.all():
        raise UnstickError(
            f"The term {design.columns[is_new.argmin()]} cannot be estimated: among the coded "
            "rows, it never varies, or the terms before it determine it."
        )
    return design


def check_support(design: pd.DataFrame, coded: Coded) -> None:
    """Refuse a term that hangs on a few coded rows, since its interval would be too narrow."""
    terms = design.to_numpy()
    pulls = (np.linalg.pinv(terms)[:, coded.at] / coded.chances) ** 2
    effective = pulls.sum(axis=1) ** 2 / (pulls**2).sum(axis=1)
    if effective.min() < LEAST_SUPPORT:
        raise UnstickError(
            f"The term {design.columns[effective.argmin()]} rests on about {effective.min():.0f} "
            f"coded rows, and needs {LEAST_SUPPORT}. Merge small groups, take the log of a skewed "
            "number, or draw the sheet with --group-column."
        )


def _design(terms: str, rows: pd.DataFrame) -> pd.DataFrame:
    try:
        with np.errstate(all="ignore"):
            design = pd.DataFrame(model_matrix(terms, rows, context={}), dtype=float)
    except (FormulaicError, ValueError, TypeError) as error:
        raise _unreadable(error) from None
    if not np.isfinite(design).all(axis=None):
        raise UnstickError("A term of the formula is infinite in some rows, as the log of 0 is.")
    return design


def regress(
    design: pd.DataFrame,
    corrected: tuple[Floats, Floats],
    naive: Floats,
    clusters: NDArray[np.intp] | None = None,
    linear: bool = False,
) -> pd.DataFrame:
    """A row for each term, corrected and as a regression on the `naive` outcome gives it.

    `corrected` is the outcome, and the same for the sandwich errors: with each coded row left out.
    """
    # In an orthogonal basis, a term such as a year does not upset the arithmetic.
    basis, triangle = np.linalg.qr(design.to_numpy())
    basis, back = basis * len(basis) ** 0.5, np.linalg.inv(triangle) * len(basis) ** 0.5
    if clusters is not None and len(np.unique(clusters)) < LEAST_GROUPS:
        raise UnstickError(f"Clustered errors need at least {LEAST_GROUPS} clusters.")

    def fit(outcome: Floats, for_errors: Floats, rows: NDArray[np.bool_]) -> pd.DataFrame | None:
        own, ones = basis[rows], np.ones(rows.sum())
        if np.linalg.matrix_rank(own.T @ own, rtol=1e-9) < len(triangle):
            return None
        if linear:
            values = np.linalg.lstsq(own, outcome[rows])[0]
        else:
            found = logistic(own, outcome[rows], ones, np.zeros(triangle.shape))
            if found is None or np.quantile(np.abs(own @ found), 0.999) > ENDLESS:
                return None
            values = found
        means = own @ values if linear else expit(own @ values)
        slopes = ones if linear else means * (1 - means)
        pulls = own @ np.linalg.pinv(own.T * slopes @ own) @ back.T
        pulls *= (for_errors[rows] - means)[:, None]
        return _intervals(back @ values, pulls, None if clusters is None else clusters[rows])

    table = fit(*corrected, np.ones(len(basis), bool))
    if table is None:
        raise UnstickError(
            "The logistic regression has no solution: in some part of the corpus, the coded rows "
            "all have the label or all lack it. Merge small groups, code more, or give --linear."
        )
    plain = fit(naive, naive, np.isfinite(naive))
    plain = table * np.nan if plain is None else plain
    beside = {"naive": plain["estimate"], "naive_low": plain["low"], "naive_high": plain["high"]}
    table = table.assign(term=design.columns, **beside)
    return table[["term", "estimate", "low", "high", *beside, "se", "p_value"]]


def _intervals(values: Floats, pulls: Floats, clusters: NDArray[np.intp] | None) -> pd.DataFrame:
    """`pulls` is each row's influence on each value."""
    if clusters is not None:
        pulls = pd.DataFrame(pulls).groupby(clusters).sum().to_numpy()
    squares, units = pulls**2, len(pulls)
    # Each term fits away a little of the clusters' spread.
    errors = np.sqrt(squares.sum(axis=0) * units / (units - min(len(values), units // 4)))
    # Where a few rows or clusters carry most of the variance, it is less sure (Satterthwaite).
    freedom = np.minimum(3 * squares.sum(axis=0) ** 2 / (squares**2).sum(axis=0), units - 1)
    reach = stdtrit(freedom, 1 - ALPHA / 2) * errors
    figures = {"estimate": values, "low": values - reach, "high": values + reach, "se": errors}
    return pd.DataFrame(figures | {"p_value": 2 * stdtr(freedom, -np.abs(values) / errors)})


def _typed(cells: pd.Series) -> pd.Series:
    """Numbers if all are, and otherwise categories. A blank is missing."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.cat.remove_unused_categories()
    texts, values = as_text(cells).str.strip(), numbers(cells)
    if not (values.notna() | texts.str.lower().isin(NO_NUMBER)).all():
        return texts.mask(texts == "").astype(object)
    with_comma = texts[texts.str.contains(",", regex=False)]
    if len(with_comma) and with_comma.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
        raise UnstickError(
            f"In the column {cells.name!r}, {with_comma.iloc[0]} could be a thousand times more or "
            "less. Save it with a decimal point, and nothing between the thousands."
        )
    return values.astype(int) if (values.abs() < 2**53).all() and not (values % 1).any() else values


def _unreadable(error: Exception) -> UnstickError:
    return UnstickError(f"Cannot read the formula: {str(error).splitlines()[0]}")

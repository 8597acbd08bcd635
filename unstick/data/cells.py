"""Cells as text, so that a value reads the same whichever format it was saved in."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from unstick.task import normalise

# What a spreadsheet leaves of a message that it took for a formula.
SPREADSHEET_ERRORS = frozenset(
    {"#error!", "#name?", "#n/a", "#value!", "#ref!", "#div/0!", "#num!", "#null!", "#spill!"}
)
NESTED = (dict, list, tuple, set, np.ndarray)
WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0+")


def as_text(column: pd.Series) -> pd.Series:
    """A column as strings.

    A missing value becomes "", a whole number has no decimals, and a list or dict is JSON.
    """
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("").astype("str")
    return pd.Series(map(cell_text, column.tolist()), index=column.index, dtype="str")


def cell_text(value: Any) -> str:
    """One cell as a string, by the rules of `as_text`."""
    if isinstance(value, str):
        # JSON can hold half of an emoji, which no tokenizer accepts.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return cell_text(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, NESTED):
        return json.dumps([cell_text(part) for part in value], ensure_ascii=False)
    if pd.isna(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def tidy(value: str) -> str:
    """A label without stray spaces, and `1.0` as `1`."""
    value = unicodedata.normalize("NFC", " ".join(value.split()))
    whole = WHOLE_NUMBER.fullmatch(value)
    return whole[1] or whole[2] if whole else value


def key(value: str) -> str:
    """A raw label in normal form. Two labels with one key count as the same."""
    value = normalise(tidy(unicodedata.normalize("NFKC", value)))
    return value.rstrip(".") or value


def number(value: str) -> float | None:
    """The value as a number, with a decimal point or comma."""
    if re.fullmatch(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", value):
        return float(value.replace(",", "."))
    return None


def per_value(column: pd.Series, convert: Callable[[str], Any]) -> pd.Series:
    """Convert each distinct value once: a million labels are only a few values."""
    codes, values = pd.factorize(column)
    converted = pd.Series([convert(value) for value in values.tolist()], dtype=object)
    return converted.take(codes).set_axis(column.index)


def normalised(texts: pd.Series) -> pd.Series:
    """Each text in the form that `normalise` gives it."""
    return pd.Series(map(normalise, texts.tolist()), index=texts.index, dtype="str")


def numbers(column: pd.Series) -> pd.Series:
    """A column as numbers, with a decimal point or comma. Any other cell is missing."""
    if not pd.api.types.is_any_real_numeric_dtype(column):
        column = pd.to_numeric(as_text(column).str.replace(",", "."), errors="coerce")
    return column.astype(float)

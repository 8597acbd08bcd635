"""Writing tables. In CSV, a user's text stays text."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

FORMULA = re.compile(r"\s*[=+\-@]")
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")


def defused(cell: Any) -> Any:
    """A cell made safe from formula injection, by an apostrophe before a leading `=+-@`."""
    text = flattened(cell)
    dangerous = isinstance(text, str) and FORMULA.match(text) and not NUMBER.fullmatch(text)
    return f"'{text}" if dangerous else text


def restored(text: str) -> str:
    """Undo `defused`."""
    return text[1:] if text.startswith("'") and FORMULA.match(text[1:]) else text


def flattened(cell: Any) -> Any:
    """A list of labels as one string, separated by semicolons. Other cells stay as they are."""
    several = isinstance(cell, Iterable) and not isinstance(cell, str | bytes | dict)
    return "; ".join(map(str, cell)) if several else cell


def write_csv(table: pd.DataFrame, target: Any, header: bool = True, sep: str = ",") -> None:
    """Write a table as CSV, with every cell and heading safe from formula injection."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[name] = table[name].astype(object).map(defused)
    safe.rename(columns=defused).to_csv(
        target, index=False, header=header, sep=sep, lineterminator="\r\n"
    )


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    """Write a table as Parquet.

    A column can hold single labels or lists of them. Where it has both, lists become text.
    """
    objects = table.select_dtypes("object", exclude="str")
    mixed = [
        name for name in objects if objects[name].map(lambda cell: isinstance(cell, str)).any()
    ]
    table.assign(**{name: table[name].map(flattened) for name in mixed}).to_parquet(
        path, index=False
    )

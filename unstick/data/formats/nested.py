"""Nested fields as columns with dotted names: `{"data": {"text": ...}}` gives `data.text`."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from unstick.data.cells import NESTED, as_text
from unstick.errors import UnstickError

#: A column's name, and then the keys that lead to a field.
type Keys = tuple[Any, ...]
# An object with more keys is a lookup table, such as word counts, and not a set of fields.
MOST_FIELDS = 100


def nested_fields(table: pd.DataFrame) -> dict[str, Keys]:
    """The nested fields of a table.

    Each field by its dotted name. A column that has that name already wins.
    """
    found = (
        keys
        for name, column in table.items()
        if _may_nest(column)
        for keys in _fields((name,), column.tolist())
        if len(keys) > 1
    )
    fields = {".".join(map(str, keys)): keys for keys in found}
    return {name: keys for name, keys in fields.items() if name not in table}


def with_fields(table: pd.DataFrame, fields: Mapping[str, Keys]) -> pd.DataFrame:
    """The table with a column for each of these nested fields."""
    added = {}
    for name, (column, *keys) in fields.items():
        cells = table[column].tolist()
        for key in keys:
            cells = _values(cells, key)
        added[name] = pd.Series(cells, table.index, dtype=object)
    return pd.concat([table, pd.DataFrame(added)], axis=1) if added else table


def unnested(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its fields in place of the columns that hold only objects."""
    fields = nested_fields(table)
    parents = {keys[0] for keys in fields.values()}
    objects = [n for n in parents if all(isinstance(cell, dict) for cell in table[n].dropna())]
    return with_fields(table, fields).drop(columns=objects)


def as_texts(column: pd.Series) -> pd.Series:
    """A column of texts, which may hold no list or object."""
    for row, cell in column.items() if _may_nest(column) else ():
        if isinstance(cell, NESTED):
            raise UnstickError(
                f"Row {row + 1:,} of {column.name!r} holds a list or an object, and not a text. "
                "Name the column of texts with --text-column, and a field as COLUMN.FIELD."
            )
    return as_text(column)


def _may_nest(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return bool(pa.types.is_nested(column.dtype.pyarrow_dtype))
    return bool(column.dtype == object)


def _fields(path: Keys, cells: list[Any]) -> Iterator[Keys]:
    objects = [cell for cell in cells if isinstance(cell, dict)]
    keys = dict.fromkeys(key for cell in objects for key in cell)
    if not 0 < len(keys) <= MOST_FIELDS:
        yield path
        return
    for key in keys:
        yield from _fields((*path, key), _values(objects, key))


def _values(cells: list[Any], key: Any) -> list[Any]:
    return [cell.get(key) if isinstance(cell, dict) else None for cell in cells]

"""A Table: what every format's reader returns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pandas as pd

Row = Sequence[Any]


@dataclass(frozen=True)
class Table:
    """The rows of a file, in one chunk or more, and how they were read."""

    chunks: Iterator[pd.DataFrame]
    #: The file's name, as a message gives it.
    origin: str
    #: False where the first row was taken for a header, and could be data.
    has_header: bool = True
    notes: Sequence[str] = ()
    #: The key-value metadata of a Parquet file.
    metadata: Mapping[bytes, bytes] = field(default_factory=dict)

    def whole(self) -> pd.DataFrame:
        return pd.concat(self.chunks, ignore_index=True)


def in_chunks(
    names: Sequence[str], rows: Iterable[Row], size: int, dtype: Any = object
) -> Iterator[pd.DataFrame]:
    rows = iter(rows)
    yield pd.DataFrame(list(islice(rows, size)), columns=names, dtype=dtype)
    while batch := list(islice(rows, size)):
        yield pd.DataFrame(batch, columns=names, dtype=dtype)


def sliced(table: pd.DataFrame, size: int) -> Iterator[pd.DataFrame]:
    return (table[start : start + size] for start in range(0, max(len(table), 1), size))

"""A Table, which every reader returns, and finding one in a grid of cells.

A grid may have a title above its header, and empty rows among its rows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import median_high
from typing import Any

import pandas as pd

from unstick.data.cells import cell_text
from unstick.data.columns import is_column_name
from unstick.settings import FileOptions

type Row = Sequence[Any]
SAMPLED_ROWS = 200
MOST_TITLE_ROWS = 12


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
    """Rows as DataFrames of at most `size` rows. There is always a first one."""
    rows = iter(rows)
    yield pd.DataFrame(list(islice(rows, size)), columns=names, dtype=dtype)
    while batch := list(islice(rows, size)):
        yield pd.DataFrame(batch, columns=names, dtype=dtype)


def sliced(table: pd.DataFrame, size: int) -> Iterator[pd.DataFrame]:
    return (table[start : start + size] for start in range(0, max(len(table), 1), size))


def table_in(
    grid: Iterable[Row], blank: str | None, options: FileOptions
) -> tuple[list[str], Iterator[Row]]:
    """The column names, and the rows below them, each padded to their number with `blank`."""
    rows = iter(grid)
    head = list(islice(rows, SAMPLED_ROWS))
    top = header_position(head, options)
    numbers = range(1, len(head[top]) + 1)
    names, start = (_names(numbers), top) if options.no_header else (_names(head[top]), top + 1)
    return names, _body(chain(head[start:], rows), len(names), blank, start + 1)


def header_position(head: Sequence[Row], options: FileOptions) -> int:
    """The number of the header row.

    The first row to show two signs of a header: a known name, more width, a title above.
    """
    filled = {at: cells for at, row in enumerate(head) if (cells := _filled(row))}
    if not filled:
        raise ValueError("it is empty.")
    first, has_columns = min(filled), median_high(map(len, filled.values())) > 1
    is_padded, is_phrase = len(head[first]) > 1, " " in cell_text(head[first][0]).strip()
    for at in [] if options.no_header else list(filled)[:MOST_TITLE_ROWS]:
        above = [cells for earlier, cells in filled.items() if earlier < at]
        is_named = any(is_column_name(cell_text(cell), options.text_column) for cell in head[at])
        is_wider = all(cells[-1] < filled[at][-1] for cells in above)
        is_wider &= has_columns or not above or (len(above) == 1 and is_padded)
        is_titled = all(2 * len(cells) <= len(filled[at]) for cells in above)
        # In a lone column of CSV, a heading is followed by texts with a space after their commas.
        is_titled &= is_padded or (is_phrase and all(str(cell)[:1] != " " for cell in head[at]))
        if is_named + is_wider + (at > first and (is_titled or at - 1 not in filled)) >= 2:
            return at
    return first


def _filled(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row) if cell_text(cell).strip()]


def _names(header: Row) -> list[str]:
    """Blank and repeated names are completed as pandas does it, so that no column is lost."""
    names: list[str] = []
    for place, cell in enumerate(header):
        name = stem = cell_text(cell) if cell_text(cell).strip() else f"Unnamed: {place}"
        repeat = 0
        while name in names:
            name = f"{stem}.{(repeat := repeat + 1)}"
        names.append(name)
    return names


def _body(rows: Iterable[Row], width: int, blank: str | None, first: int) -> Iterator[Row]:
    for number, row in enumerate(rows, first):
        if len(row) > width and _filled(row[width:]):
            raise ValueError(
                f"row {number:,} has {len(row)} cells and the header has {width}. "
                "A text that holds the separator needs double quotes around it."
            )
        # In a single column, an empty cell is an empty text and not a gap in the table.
        if len(row) == width == 1 or (row and cell_text(row[0]).strip()) or _filled(row):
            yield row if len(row) == width else [*row, *[blank] * width][:width]

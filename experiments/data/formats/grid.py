"""Finds the table in a grid of cells, which may have a title above it and empty rows in it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high
from typing import Any

from unstick.experiments.data.cells import cell_text
from unstick.experiments.data.columns import TEXT_NAMES
from unstick.programs.task import fold

Row = Sequence[Any]
Table = tuple[list[str], Iterator[Row]]
SAMPLED_ROWS = 40
MOST_TITLE_ROWS = 12


def table_in(grid: Iterable[Row], blank: str | None) -> Table:
    """The column names, and the rows below them, each padded to their number with `blank`."""
    rows = iter(grid)
    head = list(islice(rows, SAMPLED_ROWS))
    while head and not any(map(_filled, head)):
        head = list(islice(rows, SAMPLED_ROWS))
    if not head:
        raise ValueError("it is empty.")
    position = _header_position(head)
    names = _names(head[position])
    return names, _body(chain(head[position + 1 :], rows), len(names), blank, position + 2)


def names_text(row: Row) -> bool:
    return any(fold(cell_text(cell)) in TEXT_NAMES for cell in row)


def _filled(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row) if cell_text(cell).strip()]


def _header_position(head: list[Row]) -> int:
    """The first row that is not a title or a remark. Those fill fewer cells than a header."""
    filled = {position: cells for position, row in enumerate(head) if (cells := _filled(row))}
    if median_high(len(head[position]) for position in filled) > 1:
        top = list(filled)[:MOST_TITLE_ROWS]
        width = max(len(filled[position]) for position in top)
        for position in top:
            cells = filled[position]
            # A saved DataFrame has no name for its first column, the index.
            needed = width - 1 if cells[0] == 1 else width
            is_title = len(cells) == 1 or len(cells) <= width / 2
            is_remark = len(cells) == 2 and _ends_in_gap(position, filled)
            if names_text(head[position]) or len(cells) >= needed or not (is_title or is_remark):
                return position
    return min(filled)


def _ends_in_gap(position: int, filled: dict[int, list[int]]) -> bool:
    """Whether short rows, such as "Exported, 3 May", lead to an empty row with a table below."""
    while position in filled and len(filled[position]) <= 2:
        position += 1
    return position not in filled and position < max(filled)


def _names(header: Row) -> list[str]:
    """Blank and repeated names are completed as pandas does it, so that no column is lost."""
    names: list[str] = []
    for place, cell in enumerate(header):
        name = stem = cell_text(cell) if cell_text(cell).strip() else f"Unnamed: {place}"
        repeat = 0
        while name in names:
            repeat += 1
            name = f"{stem}.{repeat}"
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
        if len(row) == width == 1 or any(cell is not None and str(cell).strip() for cell in row):
            yield row if len(row) == width else [*row, *[blank] * width][:width]

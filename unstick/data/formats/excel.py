"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from unstick.data.columns import is_column_name, text_candidates
from unstick.data.formats.streams import open_bytes, uncompressed
from unstick.data.formats.table import Table, sliced, table_in
from unstick.data.headings import matching
from unstick.data.wording import listed
from unstick.errors import unknown
from unstick.settings import FileOptions
from unstick.task import normalise

MOST_REMARKS = 10


def read(path: Path, options: FileOptions, size: int) -> Table:
    """Read the named sheet of a workbook, or else the only one that could hold the texts."""
    # calamine cannot read the merged cells of OpenDocument.
    merged = uncompressed(path).suffix.lower() != ".ods"
    with open_bytes(path) as file, CalamineWorkbook.from_filelike(file) as book:
        if options.sheet is None:
            shown = SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown]
        elif not (
            names := [n for n in book.sheet_names if normalise(n) == normalise(options.sheet)]
        ):
            raise unknown("sheet", options.sheet, book.sheet_names)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merged) for name in names]
        tables = {sheet.name: _table(sheet, merged, options) for sheet in sheets if sheet.height}
    name = _only_sheet(tables, options.text_column)
    return Table(
        sliced(tables[name], size), f"the sheet {name!r} of {path.name}", options.no_header
    )


def _only_sheet(tables: dict[str, pd.DataFrame], text_column: str | None) -> str:
    """The longest sheet, if no other could hold the texts."""
    if not tables:
        raise ValueError("it is empty.")
    found = [name for name, table in tables.items() if matching(table, text_column)]
    found = found or [name for name, table in tables.items() if text_candidates(table)]
    found = [name for name in found if not _is_remark(tables[name])]
    longest = max([*found, *tables], key=lambda name: len(tables[name]))
    if len(found := [name for name in tables if name in (*found, longest)]) > 1:
        raise ValueError(
            f"the sheets {listed(found)} could each hold the texts. Name one with --sheet."
        )
    return longest


def _is_remark(table: pd.DataFrame) -> bool:
    """Whether a sheet is no table, but a row of cells or a few lines such as a read-me."""
    lines = len(table.columns) == 1 and not is_column_name(table.columns[0])
    return bool(len(table) <= (MOST_REMARKS if lines else 0))


def _table(sheet: Any, merged: bool, options: FileOptions) -> pd.DataFrame:
    grid = [[*map(_value, row)] for row in sheet.to_python()]
    top, left = sheet.start
    # A cell that is merged down a column belongs to each of its rows. At the top it is a heading.
    for (first, column), (last, _) in sheet.merged_cell_ranges if merged else ():
        if first > top and 0 <= column - left < sheet.width:
            for row in grid[first - top + 1 : last - top + 1]:
                row[column - left] = grid[first - top][column - left]
    if not any(cell is not None and str(cell).strip() for row in grid for cell in row):
        return pd.DataFrame()
    names, rows = table_in(grid, None, options)
    return pd.DataFrame(list(rows), columns=names, dtype=object)


def _value(cell: Any) -> Any:
    # A workbook stores every number as a float.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell

"""Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from unstick.experiments.data.formats.grid import Table, names_text, table_in
from unstick.experiments.data.wording import listed


def read(path: Path) -> Table:
    """The only visible sheet with cells, or else the only one that names a text column."""
    with CalamineWorkbook.from_path(path) as book:
        sheets = [
            book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        tables = {
            sheet.name: table_in(([*map(_value, row)] for row in sheet.to_python()), None)
            for sheet in sheets
            if sheet.height
        }
    if not tables:
        raise ValueError("it is empty.")
    found = [name for name, (names, _) in tables.items() if names_text(names)] or list(tables)
    if len(found) > 1:
        raise ValueError(
            f"the sheets {listed(found)} could each hold the data. Save the right one on its own."
        )
    return tables[found[0]]


def _value(cell: Any) -> Any:
    # A workbook stores every number as a float.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell

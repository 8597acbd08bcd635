"""Writing a table chunk by chunk. Spreadsheet formats keep text as text; the others are exact."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xlsxwriter
from pyarrow import parquet

from unstick.data.cells import cell_text
from unstick.data.formats.spreadsheet import flattened, write_csv
from unstick.errors import UnstickError, unknown

type Chunks = Iterable[pd.DataFrame]
EXCEL_ROWS, EXCEL_CHARACTERS = 1_048_576, 32_767
# What Excel gives back unchanged: no leading or trailing zero, and at most 15 digits.
PLAIN_NUMBER = re.compile(r"(?=.{1,15}$)-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")


def writer_for(path: Path) -> Callable[[Chunks, Path], None]:
    """The function that writes chunks in the format that the path's suffix names."""
    writers = {
        ".csv": _delimited,
        ".tsv": _delimited,
        ".xlsx": _excel,
        ".jsonl": _json_lines,
        ".parquet": _parquet,
    }
    if path.suffix.lower() not in writers:
        raise unknown("output format", path.suffix or path.name, writers)
    return writers[path.suffix.lower()]


def _delimited(chunks: Chunks, path: Path) -> None:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    # The byte-order mark is what makes Excel read it as UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        for number, chunk in enumerate(chunks):
            write_csv(chunk, file, header=number == 0, sep=separator)


def _json_lines(chunks: Chunks, path: Path) -> None:
    # Half an emoji can only be written as an escape, which is valid JSON too.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        rows = _header_and_rows(chunks)
        names = next(rows)
        for row in rows:
            record = dict(zip(names, row, strict=True))
            file.write(json.dumps(record, ensure_ascii=False, default=_as_json) + "\n")


def _excel(chunks: Chunks, path: Path) -> None:
    options = {
        "constant_memory": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    try:
        with xlsxwriter.Workbook(path, options) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(_header_and_rows(chunks)):
                cells = list(map(_excel_cell, row))
                longest = max((len(cell) for cell in cells if isinstance(cell, str)), default=0)
                if number >= EXCEL_ROWS or longest > EXCEL_CHARACTERS:
                    raise UnstickError(
                        f"Row {number:,} does not fit Excel, which holds {EXCEL_ROWS:,} rows and "
                        f"{EXCEL_CHARACTERS:,} characters a cell. Write .csv or .parquet."
                    )
                for column, cell in enumerate(cells):
                    # `write` would take "{=...}" for a formula, whatever the options say.
                    write = sheet.write_string if isinstance(cell, str) else sheet.write
                    write(number, column, cell)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _excel_cell(value: Any) -> Any:
    if value is None or isinstance(value, bool | float | date | datetime):
        return value
    text = str(flattened(value))
    return float(text) if PLAIN_NUMBER.fullmatch(text) else text or None


def _parquet(chunks: Chunks, path: Path) -> None:
    """Write Parquet, in the types that all the chunks fit.

    A column of JSON or Excel can change type from chunk to chunk, so the schema is known only at
    the end. The chunks wait in files beside the output until then.
    """
    parts: list[Path] = []
    types: dict[str, set[Any]] = {}
    for number, chunk in enumerate(chunks):
        table = pa.table({name: _arrow(chunk[name]) for name in chunk})
        parts.append(path.with_name(f"{path.name}.{number}"))
        parquet.write_table(table, parts[-1])
        for field in table.schema:
            types.setdefault(field.name, set()).add(field.type)
    schema = pa.schema([(name, _common(found)) for name, found in types.items()])
    with parquet.ParquetWriter(path, schema) as file:
        for part in parts:
            table = parquet.ParquetFile(part).read()
            columns = [_cast(table[field.name], field.type) for field in schema]
            file.write_table(pa.table(columns, schema=schema))
            part.unlink()


def _arrow(column: pd.Series) -> Any:
    try:
        array = pa.array(column, from_pandas=True)
        # Arrow has types that Parquet lacks, such as that of an object with no fields.
        parquet.ParquetWriter(pa.MockOutputStream(), pa.schema([("column", array.type)])).close()
        return array
    except pa.ArrowException, OverflowError, UnicodeEncodeError:
        return _as_strings(column.tolist())


def _common(types: set[Any]) -> Any:
    try:
        schemas = [pa.schema([("column", kind)]) for kind in types]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()


def _cast(column: Any, kind: Any) -> Any:
    return _as_strings(column.to_pylist()) if kind == pa.string() else column.cast(kind)


def _as_strings(values: list[Any]) -> Any:
    """For a column that Parquet cannot hold: mixed types, empty objects or half an emoji."""

    def text(value: Any) -> str:
        return cell_text(value) if isinstance(value, str) else json.dumps(value, default=_as_json)

    return pa.array([None if value is None else text(value) for value in values], pa.string())


def _header_and_rows(chunks: Chunks) -> Iterator[list[Any]]:
    """The column names, and then each row as Python values, with None for a missing one."""
    for number, chunk in enumerate(chunks):
        if number == 0:
            yield list(chunk.columns)
        cells = chunk.astype(object)
        yield from cells.where(cells.notna(), None).to_numpy().tolist()


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.isoformat() if isinstance(value, date) else str(value)

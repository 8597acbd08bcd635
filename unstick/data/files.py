"""Reads a user's file as a table, whole or in chunks. docs/data.md lists the forms."""

import csv
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from unstick.data.formats import delimited, excel, folders, records, typed
from unstick.data.formats.streams import TextFile, uncompressed
from unstick.data.formats.table import Table, sliced
from unstick.data.wording import listed
from unstick.errors import UnstickError
from unstick.settings import FileOptions

type FileOrFrame = str | Path | pd.DataFrame
CHUNK_ROWS = 100_000
TEXT_READERS: dict[str, Callable[[TextFile, FileOptions, int], Table]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), delimited.read),
    ".txt": delimited.read_lines,
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), records.read),
}
BINARY_READERS: dict[str, Callable[[Path, FileOptions, int], Table]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), excel.read),
    ".parquet": typed.read_parquet,
    **dict.fromkeys((".dta", ".sav", ".zsav"), typed.read_stata_or_spss),
}
# Unstick's own sheets call their texts so, which tells them from a sheet that a coder added.
OWN_FILE = FileOptions(text_column="text")


def open_table(source: FileOrFrame, options: FileOptions, size: int = CHUNK_ROWS) -> Table:
    """Open a file, a folder or a DataFrame as a Table: one chunk or more, of at most `size` rows.

    Cells of CSV and TSV are text, with "" for an empty one. Those of Excel and JSON are Python
    objects, with None. Parquet columns keep their Arrow types.
    """
    if isinstance(source, pd.DataFrame):
        rows = source.rename(columns=str)
        if len(twice := rows.columns[rows.columns.duplicated()].unique()):
            raise UnstickError(f"The DataFrame has more than one column called {listed(twice)}.")
        return Table(sliced(rows, size), "the DataFrame")
    path = Path(source).expanduser()
    if not path.exists():
        raise UnstickError(f"There is no file {path}.")
    with _explained(path):
        table = _read(path, options, size)

    def chunks() -> Iterator[pd.DataFrame]:
        with _explained(path):
            yield from table.chunks

    return replace(table, chunks=chunks())


def read_table(path: str | Path) -> pd.DataFrame:
    """A whole file whose form is known, such as one that Unstick wrote."""
    return open_table(path, OWN_FILE).whole()


def _read(path: Path, options: FileOptions, size: int) -> Table:
    if path.is_dir():
        return folders.read(path, options, size)
    suffix = uncompressed(path).suffix.lower()
    if suffix in TEXT_READERS:
        return TEXT_READERS[suffix](TextFile(path, options.encoding), options, size)
    if suffix in BINARY_READERS:
        return BINARY_READERS[suffix](path, options, size)
    suffixes = ", ".join([*TEXT_READERS, *BINARY_READERS])
    raise ValueError(f"its name should end in one of {suffixes}, with or without .gz.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    broken = (EOFError, zlib.error, csv.Error, CalamineError, pa.ArrowException)
    try:
        yield
    except (OSError, ValueError, *broken) as error:
        raise UnstickError(f"Cannot read {path}: {error}") from None

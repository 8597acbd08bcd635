"""Reads a user's file as a table, whole or in chunks. docs/data.md lists the forms."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError

from unstick.experiments.data.formats import delimited, excel, records
from unstick.experiments.data.formats.encoding import UTF8, encoding_of
from unstick.experiments.data.formats.grid import Table
from unstick.programs.errors import UnstickError

CHUNK_ROWS = 100_000
DELIMITED = (".csv", ".tsv", ".tab", ".txt")
JSON = (".json", ".jsonl", ".ndjson")
READERS: dict[str, Callable[[Path], Table]] = {
    **dict.fromkeys(DELIMITED, delimited.read),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), excel.read),
    **dict.fromkeys(JSON, records.read),
}


def read_table(path: Path) -> pd.DataFrame:
    return pd.concat(read_chunks(path, CHUNK_ROWS), ignore_index=True)


def read_chunks(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    """At least one chunk, of at most `rows` rows. The index counts the rows of the whole file.

    Cells of CSV and TSV are text, with "" for an empty one. Those of Excel and JSON are Python
    objects, with None. Parquet columns keep their Arrow types.
    """
    path, start = Path(path), 0
    if not path.is_file():
        raise UnstickError(f"There is no file {path}.")
    try:
        for chunk in _chunks(path, rows):
            yield chunk.set_axis(pd.RangeIndex(start, start + len(chunk)))
            start += len(chunk)
    except UnicodeError:
        raise UnstickError(f"Cannot tell the encoding of {path}. Save it as UTF-8.") from None
    except (OSError, ValueError, csv.Error, CalamineError, pa.ArrowException) as error:
        raise UnstickError(f"Cannot read {path}: {error}") from None


def reading_notes(path: Path) -> list[str]:
    """What was guessed in reading the file, for the user to check."""
    encoding = encoding_of(path) if path.suffix.lower() in DELIMITED + JSON else UTF8
    if encoding.lower().startswith("utf"):
        return []
    return [f"{path.name} was read as {encoding}. If its letters look wrong, save it as UTF-8."]


def _chunks(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        yield from _parquet_chunks(path, rows)
        return
    if suffix not in READERS:
        raise ValueError(f"its name should end in one of {', '.join(READERS)} or .parquet.")
    names, cells = READERS[suffix](path)
    dtype = "str" if suffix in DELIMITED else object
    yield pd.DataFrame(list(islice(cells, rows)), columns=names, dtype=dtype)
    while batch := list(islice(cells, rows)):
        yield pd.DataFrame(batch, columns=names, dtype=dtype)


def _parquet_chunks(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    # Without these two settings, a whole row group is held in memory.
    with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        empty = file.metadata.num_rows == 0
        for batch in [file.schema_arrow.empty_table()] if empty else file.iter_batches(rows):
            yield batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)

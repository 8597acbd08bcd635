"""Files whose columns have types of their own: Parquet, Stata and SPSS."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyreadstat
from pyarrow import parquet

from unstick.data.formats.streams import open_bytes, uncompressed
from unstick.data.formats.table import Table, sliced
from unstick.settings import FileOptions


def read_parquet(path: Path, options: FileOptions, size: int) -> Table:
    """Read a Parquet file. Its columns keep their Arrow types."""
    with open_bytes(path) as file:
        metadata = parquet.read_schema(file).metadata or {}
    return Table(_parquet_chunks(path, size), path.name, metadata=metadata)


def _parquet_chunks(path: Path, size: int) -> Iterator[pd.DataFrame]:
    # Without these two settings, a whole row group is held in memory.
    with (
        open_bytes(path) as stream,
        parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as file,
    ):
        empty = file.metadata.num_rows == 0
        for batch in [file.schema_arrow.empty_table()] if empty else file.iter_batches(size):
            yield batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)


def read_stata_or_spss(path: Path, options: FileOptions, size: int) -> Table:
    """Read a Stata or SPSS file, with value labels in place of their codes."""
    is_stata = uncompressed(path).suffix.lower() == ".dta"
    reader = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    try:
        with open_bytes(path) as file:
            table, _ = reader(
                file, apply_value_formats=True, formats_as_category=False, encoding=options.encoding
            )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(str(error)) from None
    return Table(sliced(pd.DataFrame(table), size), path.name)

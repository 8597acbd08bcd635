"""Parquet files. Their columns keep their Arrow types."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from pyarrow import parquet

from unstick.experiments.data.formats.streams import open_bytes
from unstick.experiments.data.formats.table import Table
from unstick.experiments.settings import FileOptions


def read(path: Path, options: FileOptions, size: int) -> Table:
    with open_bytes(path) as file:
        metadata = parquet.read_schema(file).metadata or {}
    return Table(_chunks(path, size), path.name, metadata=metadata)


def _chunks(path: Path, size: int) -> Iterator[pd.DataFrame]:
    # Without these two settings, a whole row group is held in memory.
    with (
        open_bytes(path) as stream,
        parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as file,
    ):
        empty = file.metadata.num_rows == 0
        for batch in [file.schema_arrow.empty_table()] if empty else file.iter_batches(size):
            yield batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)

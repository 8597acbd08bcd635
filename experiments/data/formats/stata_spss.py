"""Stata and SPSS files. A value label stands for its code, and a missing value is blank."""

from pathlib import Path

import pandas as pd
import pyreadstat

from unstick.experiments.data.formats.streams import open_bytes, uncompressed
from unstick.experiments.data.formats.table import Table, sliced
from unstick.experiments.settings import FileOptions


def read(path: Path, options: FileOptions, size: int) -> Table:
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

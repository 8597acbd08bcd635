"""CSV and TSV. CleverCSV finds the separator, and the standard parser reads strictly."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

import clevercsv

from unstick.experiments.data.formats.encoding import encoding_of
from unstick.experiments.data.formats.grid import Table, table_in

SEPARATORS = [",", ";", "\t", "|"]
NO_SEPARATOR = "\uffff"
SAMPLED_CHARACTERS = 1 << 14
LARGEST_CELL = 2**31 - 1


def read(path: Path) -> Table:
    csv.field_size_limit(LARGEST_CELL)
    encoding = encoding_of(path)
    dialect: dict[str, Any] = {"delimiter": _separator(path, encoding)}
    if dialect["delimiter"] == "\t" and _is_unquoted(path, encoding):
        dialect["quoting"] = csv.QUOTE_NONE
    names, _ = table_in(_rows(path, encoding, strict=False, **dialect), "")
    if len(names) == 1:
        # A single column has no separator, so nothing has to quote the commas in its texts.
        dialect["delimiter"] = NO_SEPARATOR
    elif all(name.startswith(" ") for name in names[1:]):
        dialect["skipinitialspace"] = True
    return table_in(_rows(path, encoding, strict=True, **dialect), "")


def _rows(path: Path, encoding: str, **dialect: Any) -> Iterator[list[str]]:
    with path.open(encoding=encoding, newline="") as file:
        reader, line = csv.reader(file, **dialect), 0
        try:
            for row in reader:
                line = reader.line_num
                yield row
        except csv.Error:
            raise csv.Error(
                f"the row that starts on line {line + 1:,} has an unmatched double quote. "
                'Inside a quoted text, write it twice ("").'
            ) from None


def _separator(path: Path, encoding: str) -> str:
    with path.open(encoding=encoding) as file:
        sample = file.read(SAMPLED_CHARACTERS).replace("\0", "")
        if file.read(1):
            sample = sample.rpartition("\n")[0]
    # Where one long text fills the sample, only the header shows the separator.
    for evidence in (sample, sample.partition("\n")[0]):
        dialect = clevercsv.Sniffer().sniff(evidence, delimiters=SEPARATORS)
        if dialect and dialect.delimiter and _splits_header(sample, dialect.delimiter):
            return dialect.delimiter
    return "," if path.suffix.lower() == ".csv" else "\t"


def _splits_header(sample: str, separator: str) -> bool:
    with suppress(ValueError):
        names, _ = table_in(csv.reader(StringIO(sample), delimiter=separator), "")
        return len(names) > 1
    return False


def _is_unquoted(path: Path, encoding: str) -> bool:
    """Many programs write TSV with no quoting. Read with it, a quote mark would join rows."""
    plain = _rows(path, encoding, delimiter="\t", quoting=csv.QUOTE_NONE)
    widths = Counter(len(row) for row in plain if row)
    if len(widths) > 1:
        return False
    with suppress(csv.Error):
        quoted = _rows(path, encoding, delimiter="\t", strict=True)
        return 1 not in widths and Counter(len(row) for row in quoted if row) != widths
    return True

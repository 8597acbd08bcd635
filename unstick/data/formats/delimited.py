"""CSV, TSV and `.txt`. CleverCSV finds the separator, and the standard parser reads strictly."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from itertools import chain, islice
from typing import Any

import clevercsv

from unstick.data.columns import is_column_name
from unstick.data.formats.streams import TextFile
from unstick.data.formats.table import SAMPLED_ROWS, Table, header_position, in_chunks, table_in
from unstick.settings import FileOptions

SEPARATORS, NO_SEPARATOR = [",", ";", "\t", "|"], "\uffff"
SAMPLED_CHARACTERS, LARGEST_CELL = 1 << 14, 2**31 - 1


def read(file: TextFile, options: FileOptions, size: int) -> Table:
    """Read a CSV or TSV file, whatever its separator and quoting."""
    separator, top = _sniff(file, options)
    dialect: dict[str, Any] = {"delimiter": separator}
    if (separator == "\t" if top else file.suffix != ".csv") and _is_unquoted(file):
        dialect["quoting"] = csv.QUOTE_NONE
    dialect["skipinitialspace"] = bool(top) and all(name[:1] == " " for name in top[0][1:])
    if options.no_header and separator != "\t" and dialect["skipinitialspace"]:
        raise ValueError(f"{separator!r} may be punctuation. If each line is a text, name it .txt.")
    names, rows = table_in(_rows(file, **dialect), "", options)
    return Table(in_chunks(names, rows, size, "str"), file.path.name, options.no_header, file.notes)


def _sniff(file: TextFile, options: FileOptions) -> tuple[str, list[list[str]]]:
    """The separator, and the first rows from the header on. A single column has neither."""
    csv.field_size_limit(LARGEST_CELL)
    sample = "".join(islice(file.lines(), SAMPLED_ROWS)).replace("\0", "")
    # Where one long text fills the sample, only the header shows the separator.
    evidence = (sample[:SAMPLED_CHARACTERS].rpartition("\n")[0], sample.partition("\n")[0][:999])
    dialects = (clevercsv.Sniffer().sniff(part, delimiters=SEPARATORS) for part in evidence)
    usual = "," if file.suffix == ".csv" else "\t"
    for separator in chain((d.delimiter for d in dialects if d and d.delimiter), [usual]):
        rows = list(csv.reader(StringIO(sample), delimiter=separator))
        if len((top := rows[header_position(rows, options) :])[0]) > 1:
            return separator, list(filter(None, top))
    return NO_SEPARATOR, []


def _rows(file: TextFile, **dialect: Any) -> Iterator[list[str]]:
    reader, line = csv.reader(file.lines(newline=""), strict=True, **dialect), 0
    try:
        for row in reader:
            line = reader.line_num
            yield row
    except csv.Error:
        raise csv.Error(
            f"the row that starts on line {line + 1:,} has an unmatched double quote. Inside a "
            'quoted text, write it twice (""). If each line is one text, name the file .txt.'
        ) from None


def _is_unquoted(file: TextFile) -> bool:
    """Whether a TSV file has no quoting.

    Many programs write TSV with no quoting. Read with it, a quote mark would join rows.
    """
    plain = _rows(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    if len(widths := Counter(len(row) for row in plain if row)) > 1:
        return False
    with suppress(csv.Error):
        quoted = Counter(len(row) for row in _rows(file, delimiter="\t") if row)
        return 1 not in widths and quoted != widths
    return True


def read_lines(file: TextFile, options: FileOptions, size: int) -> Table:
    """Read a `.txt` file: one text on each line, unless it plainly is a table."""
    if _is_table(file, options):
        return read(file, options, size)
    lines = (line.removesuffix("\n") for line in file.lines() if line.strip())
    first = next(lines)
    is_header = not options.no_header and is_column_name(first, options.text_column)
    name, texts = (first.strip(), lines) if is_header else ("text", chain([first], lines))
    return Table(in_chunks([name], zip(texts), size, "str"), file.path.name, notes=file.notes)


def _is_table(file: TextFile, options: FileOptions) -> bool:
    """Whether it has two of a table's three signs: a known heading, even rows, no spacing."""
    separator, rows = _sniff(file, options)
    if all(sum(bool(cell.strip()) for cell in row) < 2 for row in rows):
        return False
    is_named = any(is_column_name(cell, options.text_column) for cell in rows[0])
    # Prose seldom has a tab, so rows with one may differ in length.
    fit = [len(row) > 1 if separator == "\t" else len(row) == len(rows[0]) for row in rows]
    is_even = len(rows) > 1 and sum(fit) >= 0.9 * len(rows)
    # In prose, a space follows a comma.
    is_tight = separator == "\t" or not any(cell.startswith(" ") for cell in rows[0][1:])
    return is_named + is_even + is_tight >= 2

"""A `.txt` file: one text on each line, unless it plainly is a table."""

from itertools import chain

from unstick.experiments.data.columns import is_column_name
from unstick.experiments.data.formats import delimited
from unstick.experiments.data.formats.streams import TextFile
from unstick.experiments.data.formats.table import Table, in_chunks
from unstick.experiments.settings import FileOptions


def read(file: TextFile, options: FileOptions, size: int) -> Table:
    if _is_table(file, options):
        return delimited.read(file, options, size)
    lines = (line.removesuffix("\n") for line in file.lines() if line.strip())
    first = next(lines)
    is_header = not options.no_header and is_column_name(first, options.text_column)
    name, texts = (first.strip(), lines) if is_header else ("text", chain([first], lines))
    return Table(in_chunks([name], zip(texts), size, "str"), file.path.name, notes=file.notes)


def _is_table(file: TextFile, options: FileOptions) -> bool:
    """It takes two of a table's three signs."""
    separator, rows = delimited.sniff(file, options)
    if all(sum(bool(cell.strip()) for cell in row) < 2 for row in rows):
        return False
    is_named = any(is_column_name(cell, options.text_column) for cell in rows[0])
    # Prose seldom has a tab, so rows with one may differ in length.
    fit = [len(row) > 1 if separator == "\t" else len(row) == len(rows[0]) for row in rows]
    is_even = len(rows) > 1 and sum(fit) >= 0.9 * len(rows)
    # In prose, a space follows a comma.
    is_tight = separator == "\t" or not any(cell.startswith(" ") for cell in rows[0][1:])
    return is_named + is_even + is_tight >= 2

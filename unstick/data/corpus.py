"""A corpus: a file or a DataFrame, read in chunks as often as needed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from unstick.data.cells import as_text
from unstick.data.columns import beside, find_text_column
from unstick.data.files import FileOrFrame, open_table
from unstick.data.formats.nested import as_texts, nested_fields, with_fields
from unstick.data.headings import find_column, matching
from unstick.data.tools import recognise
from unstick.data.wording import what_was_read
from unstick.settings import FileOptions
from unstick.task import Columns, Task, normalise

CHUNK_ROWS = 5000


class Corpus:
    """Unlabelled texts of any number, read in chunks.

    Each chunk's index counts the rows of the whole, from 0.

    A chunk has the file's own columns, and a column for each nested field that is in use: the
    text, what `columns` shows or groups by, and `others`.
    """

    def __init__(
        self,
        source: FileOrFrame,
        options: FileOptions,
        columns: Columns | None = None,
        others: Sequence[str | None] = (),
    ) -> None:
        self.source = source if isinstance(source, pd.DataFrame) else Path(source).expanduser()
        self.path = self.source if isinstance(self.source, Path) else None
        self.columns = columns = columns or Columns()
        self.shown: Sequence[str] = columns.show
        self._options = replace(options, text_column=options.text_column or columns.text)
        #: How many rows it has, once `chunks` has been read to its end.
        self.size = 0

        table = open_table(self.source, self._options, CHUNK_ROWS)
        first = next(table.chunks).reset_index(drop=True)
        found, fields = recognise(first), nested_fields(first)
        self._origin, self._tool, self._header_rows = table.origin, found.tool, found.header_rows
        self.notes = list(table.notes)

        head = with_fields(first, fields)[found.header_rows :]
        if options.text_column or matching(head, columns.text):
            self.text_column = find_column(head, self._options.text_column or "")
        else:
            shown = set(map(normalise, self.shown))
            among = [name for name in found.texts or found.table if normalise(name) not in shown]
            has_header = table.has_header or bool(found.texts or self.shown)
            self.text_column = find_text_column(head.filter(items=among), has_header)
        used = [self.text_column, *self.shown, columns.group, *others]
        wanted = set(map(normalise, filter(None, used)))
        self._fields = {name: keys for name, keys in fields.items() if normalise(name) in wanted}
        self.head = self._tidied(first[self._header_rows :], 0)

    def describe(self, rows: int) -> str:
        """The line that says what was read, given the number of rows."""
        columns = {"texts": [self.text_column], "context": self.shown}
        return what_was_read(rows, self._origin, self._tool, columns)

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The rows from the start, a few thousand at a time."""
        start, skipped = 0, self._header_rows
        for chunk in open_table(self.source, self._options, CHUNK_ROWS).chunks:
            yield (rows := self._tidied(chunk[skipped:], start))
            start, skipped = start + len(rows), 0
        self.size = start

    def texts(self, chunk: pd.DataFrame) -> pd.Series:
        return as_texts(chunk[self.text_column])

    def items(self, chunk: pd.DataFrame, task: Task) -> pd.DataFrame:
        """A chunk as a Program's input: the text and the columns that its Task shows."""
        return pd.DataFrame({"text": self.texts(chunk), "beside": beside(chunk, task.columns.show)})

    @cached_property
    def id_column(self) -> str | None:
        """The one that the task file names, or the first whose name and values are an id's."""
        names = {normalise(name): name for name in self.head}
        alike = (name for plain, name in names.items() if re.fullmatch(r"(.*[\W_])?id", plain))
        unique = (name for name in alike if as_text(self.head[name]).is_unique)
        return names.get(normalise(self.columns.id or "id")) or next(unique, None)

    def _tidied(self, rows: pd.DataFrame, start: int) -> pd.DataFrame:
        return with_fields(rows.set_axis(pd.RangeIndex(start, start + len(rows))), self._fields)

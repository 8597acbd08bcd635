"""A corpus: a file or a DataFrame, read in chunks as often as needed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from unstick.experiments.data.cells import as_text
from unstick.experiments.data.columns import beside, find_text_column
from unstick.experiments.data.files import read_chunks, reading_notes
from unstick.experiments.data.formats.grid import names_text
from unstick.experiments.settings import FileOptions
from unstick.programs.task import Task

CHUNK_ROWS = 5000


class Corpus:
    """Each chunk's index counts the rows of the whole, from 0."""

    def __init__(
        self, source: str | Path | pd.DataFrame, options: FileOptions, task: Task | None = None
    ) -> None:
        self.source = source if isinstance(source, pd.DataFrame) else Path(source).expanduser()
        self.path = self.source if isinstance(self.source, Path) else None
        self.head = next(self.chunks())
        usual = task.columns.text if task and task.columns.text in self.head else None
        self.text_column = find_text_column(self.head, options.text_column or usual)
        self.shown: Sequence[str] = task.columns.show if task else ()
        self.notes = reading_notes(self.path) if self.path else []
        if not (options.text_column or usual or names_text([self.text_column])):
            self.notes.append(f"Texts come from the column headed {self.text_column!r}.")

    def chunks(self) -> Iterator[pd.DataFrame]:
        if isinstance(self.source, Path):
            yield from read_chunks(self.source, CHUNK_ROWS)
            return
        table = self.source.rename(columns=str).reset_index(drop=True)
        for start in range(0, max(len(table), 1), CHUNK_ROWS):
            yield table[start : start + CHUNK_ROWS]

    def texts(self, chunk: pd.DataFrame) -> pd.Series:
        return as_text(chunk[self.text_column])

    def items(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """What a Program reads."""
        return pd.DataFrame({"text": self.texts(chunk), "beside": beside(chunk, self.shown)})

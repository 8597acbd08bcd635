"""Blind sheets for people to code."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from unstick.codebook import Codebook
from unstick.corpus.writers import writer_for
from unstick.data.corpus import Corpus
from unstick.data.formats.spreadsheet import restored
from unstick.data.headings import find_column, matching
from unstick.data.sheet_columns import CHANCE, LABEL, ORDER, ROW, TEXT
from unstick.errors import UnstickError
from unstick.folders import staged
from unstick.task import normalise


def check_output(path: Path) -> Path:
    """The path, unless its format is unknown or a file is there already."""
    writer_for(path)
    if path.exists():
        raise UnstickError(
            f"{path} exists, and may hold someone's coding. Move it, or choose another name."
        )
    return path


def write_chunks(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    """Write a table to a new file, in the format that its suffix names."""
    with staged(check_output(path)) as draft:
        writer_for(path)(chunks, draft)


def blind(corpus: Corpus, chunk: pd.DataFrame, codebook: Codebook | None) -> pd.DataFrame:
    """What the Programs see, the id and the group, and an empty column for each variable.

    Rows count from 1. Its group keeps a row from training beside the test rows of that group.
    """
    groups = [task.columns.group for task in codebook.tasks.values()] if codebook else []
    names = [corpus.id_column, *(g for g in groups if matching(chunk, g)), *corpus.shown]
    kept = {find_column(chunk, name): chunk[find_column(chunk, name)] for name in names if name}
    variables = [name or LABEL for name in (codebook.tasks if codebook else [""])]
    # A corpus that was labelled into CSV has its guards against formulas, which are no text.
    own = {TEXT: corpus.texts(chunk).map(restored), **dict.fromkeys(variables, "")}
    if taken := {*map(normalise, kept)} & {ROW, CHANCE, ORDER, *map(normalise, own)}:
        raise UnstickError(f"A sheet has its own column {taken.pop()!r}. Rename that of the file.")
    return pd.DataFrame({ROW: chunk.index + 1, **kept, **own})

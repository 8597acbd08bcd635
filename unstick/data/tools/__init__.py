"""Files from labelling tools. Each is known by its own keys, and becomes a plain table."""

from dataclasses import replace

import pandas as pd

from unstick.data.formats.nested import unnested
from unstick.data.formats.spreadsheet import restored
from unstick.data.headings import respelled
from unstick.data.sheet_columns import CHANCE, LABEL, OWN_COLUMNS, TEXT, added_columns, is_sheet
from unstick.data.tools import annotation, label_studio, surveys
from unstick.data.tools.base import ToolTable

UNEQUAL = (
    "The sheet's rows were drawn with unequal chances, so the figures describe the sheet and not "
    "the corpus. `sample --uniform` draws one to measure on."
)


def _read_own_sheet(table: pd.DataFrame) -> ToolTable | None:
    """A sheet that Unstick wrote for coders."""
    if not is_sheet(table):
        return None
    table = respelled(table, OWN_COLUMNS)
    is_unequal = CHANCE in table and table[CHANCE].nunique() > 1
    for name in table.select_dtypes(["object", "str"]):
        table[name] = table[name].map(lambda c: restored(c) if isinstance(c, str) else c)
    labels = [LABEL] if LABEL in table else None
    return ToolTable("", table, [TEXT], labels, is_sheet=True, notes=[UNEQUAL] * is_unequal)


def _without_predictions(found: ToolTable) -> ToolTable:
    """The table with `annotate`'s columns ruled out.

    The columns that `annotate` added to any file hold neither its texts nor people's labels.
    """
    names = list(found.table.columns)
    if not (added := added_columns(names)):
        return found
    texts = [name for name in found.texts or names if name not in added]
    labels = [name for name in found.labels or names if name not in added]
    return replace(found, texts=["text"] if "text" in texts else texts, labels=labels)


READERS = [
    label_studio.read_tasks,
    label_studio.read_rows,
    annotation.read_prodigy,
    annotation.read_spacy,
    annotation.read_doccano,
    surveys.read_mturk,
    surveys.read_qualtrics,
    _read_own_sheet,
]


def recognise(table: pd.DataFrame) -> ToolTable:
    """Find which tool wrote a table, and read it that way. Any other table is only unnested."""
    attempts = (read(table) for read in READERS)
    found = next(filter(None, attempts), None) or ToolTable("", unnested(table))
    return _without_predictions(found)

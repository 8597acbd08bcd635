"""Files from labelling tools. Each is known by its own keys, and becomes a plain table."""

from dataclasses import replace

import pandas as pd

from unstick.data.formats.nested import unnested
from unstick.data.tools import annotation, label_studio, surveys
from unstick.data.tools.base import ToolTable


def _read_own_sheet(table: pd.DataFrame) -> ToolTable | None:
    """A sheet that Unstick wrote for coders."""
    is_sheet = {"row", "text", "label"} <= set(table)
    return ToolTable("", table, ["text"], ["label"]) if is_sheet else None


def _without_predictions(found: ToolTable) -> ToolTable:
    """The table with `annotate`'s columns ruled out.

    The columns that `annotate` added to any file hold neither its texts nor people's labels.
    """
    names = list(found.table.columns)
    prefixes = [name.removesuffix("prediction") for name in names if name.endswith("prediction")]
    added = {
        prefix + name
        for prefix in prefixes
        if prefix + "status" in names
        for name in ("prediction", "confidence", "status")
    }
    if not added:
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

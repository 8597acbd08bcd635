"""The exports of labelling tools. Each is known by its own keys, and becomes a plain table."""

from collections.abc import Callable

import pandas as pd

from unstick.experiments.data.nested import unnested
from unstick.experiments.data.tools import (
    doccano,
    label_studio,
    mturk,
    own_output,
    prodigy,
    qualtrics,
    spacy,
)
from unstick.experiments.data.tools.export import ToolExport

__all__ = ["ToolExport", "recognise"]

READERS: list[Callable[[pd.DataFrame], ToolExport | None]] = [
    label_studio.read_tasks,
    label_studio.read_rows,
    prodigy.read,
    spacy.read,
    doccano.read,
    mturk.read,
    qualtrics.read,
    own_output.read_sheet,
]


def recognise(table: pd.DataFrame) -> ToolExport:
    """The table as the tool that wrote it means it. Any other table is only unnested."""
    exports = (read(table) for read in READERS)
    export = next(filter(None, exports), None) or ToolExport("", unnested(table))
    return own_output.without_predictions(export)

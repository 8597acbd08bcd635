"""Unstick's own files: a sheet for coders, and a corpus that `annotate` has labelled."""

from dataclasses import replace

import pandas as pd

from unstick.experiments.data.tools.export import ToolExport


def read_sheet(table: pd.DataFrame) -> ToolExport | None:
    is_sheet = {"row", "text", "label"} <= set(table)
    return ToolExport("", table, ["text"], ["label"]) if is_sheet else None


def without_predictions(export: ToolExport) -> ToolExport:
    """The columns that `annotate` added to any file hold neither its texts nor people's labels."""
    names = list(export.table.columns)
    prefixes = [name.removesuffix("prediction") for name in names if name.endswith("prediction")]
    added = {
        prefix + name
        for prefix in prefixes
        if prefix + "status" in names
        for name in ("prediction", "confidence", "status")
    }
    if not added:
        return export
    texts = [name for name in export.texts or names if name not in added]
    labels = [name for name in export.labels or names if name not in added]
    return replace(export, texts=["text"] if "text" in texts else texts, labels=labels)

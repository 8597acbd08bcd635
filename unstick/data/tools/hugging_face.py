"""Hugging Face's Parquet files, whose metadata names the codes of each `ClassLabel` column."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from unstick.data.cells import as_text, per_value
from unstick.data.labels.mapping import LabelMap, as_list
from unstick.task import Task

UNLABELLED = "-1"


def with_class_names(
    column: pd.Series, metadata: Mapping[bytes, bytes], task: Task | None
) -> pd.Series:
    """A label column with names for its codes, unless the Task is written for the codes."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features")
    names = _class_names((features or {}).get(column.name))
    if not names:
        return column
    cells = as_text(column).replace(UNLABELLED, "")
    meanings = {str(code): name for code, name in enumerate(names)}

    def named(cell: str) -> Any:
        codes = as_list(cell)
        return meanings.get(cell, cell) if codes is None else [meanings.get(c, c) for c in codes]

    in_words = as_text(per_value(cells, named)).rename(column.name)
    if task and not LabelMap(task).knows(in_words) and LabelMap(task).knows(cells):
        return cells
    return in_words


def _class_names(feature: Any) -> list[str]:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return names
        case {"feature": inner} | [inner]:
            return _class_names(inner)
    return []

"""What a Study hands over to be saved, logged and reported."""

from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from unstick.programs.standing import Standing
from unstick.programs.task import Task

RESULTS_FORMAT = 1
#: The fact that names a Study's MLflow run.
RUN_ID = "mlflow_run"
REFERENCE = "zero-shot"
THRESHOLD = "+threshold"
#: The name and the kind of the row that stands for guessing. It has no Program.
MAJORITY, BASELINE = "majority-class", "baseline"
#: The columns that name a row of the results.
KEY = ["dataset", "model", "condition"]

#: The measures that come with an interval, and their titles.
FIGURES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "jaccard": "Jaccard",
    "auroc": "AUROC",
    "rescue": "rescue",
    "corruption": "corruption",
    "net_gain": "net gain",
}

Kind = Literal["hand-written", "optimized", "trained", "misaligned"]


@dataclass(frozen=True)
class Chart:
    """A figure. `x`, `y`, `series` and `names` are columns of `data`, which a map shows whole."""

    name: str
    title: str
    data: pd.DataFrame
    x: str
    y: str
    caption: str
    kind: Literal["points", "lines", "map"] = "points"
    series: str | None = None
    names: str | None = None
    #: A dashed line through the origin.
    slope: float | None = None
    slope_name: str = ""


@dataclass(frozen=True)
class Findings:
    """Plain tables and sentences, so that they can be stored and read back whole.

    Where Conditions ran, `tables` has `results`, `prompts`, `trials` and `validation`.
    """

    study: str
    #: The findings in plain words, the main one first.
    summary: list[str]
    tables: dict[str, pd.DataFrame]
    predictions: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    #: What reproduces it: data checksums, seed, model revisions, versions.
    facts: dict[str, Any] = field(default_factory=dict)
    #: By the name of their Dataset.
    tasks: dict[str, Task] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)


def informative(results: pd.DataFrame) -> pd.DataFrame:
    """The rows that beat guessing. Only they count as rescuers, or as rivals."""
    return results[results["standing"] == Standing.INFORMATIVE]


def rows_of(table: pd.DataFrame, key: Any) -> pd.DataFrame:
    """The part of a table that belongs to one row of the results."""
    mine = (table[KEY] == [key[name] for name in KEY]).all(axis=1)
    own = table[mine].reset_index(drop=True)
    if "prediction" in own and table["dataset"].nunique() > 1:
        # The columns of the other Datasets' labels and coders are empty in all of this one's rows.
        theirs = table.filter(regex="^(p|coder):")[table["dataset"] == key["dataset"]].isna().all()
        own = own.drop(columns=theirs.index[theirs])
    return own

"""What a Study hands over to be saved, logged and reported."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pandas as pd

from unstick.evaluation.answer import Answer
from unstick.task import Task

RESULTS_FORMAT = 1
#: The fact that names a Study's MLflow run.
RUN_ID = "mlflow_run"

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
    "kappa": "kappa",
    "weighted_kappa": "weighted kappa",
    "mean_absolute_error": "mean absolute error",
}

Kind = Literal["hand-written", "optimized", "trained", "misaligned"]


@dataclass(frozen=True)
class Plot:
    """What is drawn. `x`, `y`, `series` and `names` are columns of `data`.

    Points and lines need a `series`. A heat map shows `data` whole, and `x` and `y` only name
    its axes. Bars go left by `x` and right by `y`, in a row for each of the `series`.
    """

    data: pd.DataFrame
    x: str = ""
    y: str = ""
    kind: Literal["points", "lines", "heatmap", "bars"] = "points"
    series: str | None = None
    names: str | None = None
    #: The name and slope of a dashed line through the origin.
    guide: tuple[str, float] | None = None

    @property
    def is_empty(self) -> bool:
        return bool(self.data.empty or self.data.filter([self.x, self.y]).isna().any(axis=1).all())


@dataclass(frozen=True)
class Chart:
    """A figure of the report: a Plot with its file name, title and caption.

    One with no data is left out.
    """

    name: str
    title: str
    caption: str
    plot: Plot


@dataclass(frozen=True)
class Findings:
    """A Study's tables, Predictions and sentences: plain data that can be stored and read back.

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
    #: A comparison's opening.
    answer: Answer | None = None
    #: A paragraph for a paper, and then its references.
    methods: list[str] = field(default_factory=list)
    #: Where a codebook has several variables, the comparison for each.
    variables: dict[str, Findings] = field(default_factory=dict)

    def remarking(self, *sentences: str) -> Findings:
        """With more sentences in its summary, which its answer ends with too."""
        answer = self.answer and replace(self.answer, remarks=(*self.answer.remarks, *sentences))
        return replace(self, summary=[*self.summary, *sentences], answer=answer)

"""What the Python API returns from a Study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from unstick.errors import UnstickError
from unstick.programs.variables import Programs
from unstick.tracking.exports.export import BEST, Export
from unstick.tracking.findings import Findings
from unstick.tracking.report.page import notebook_view


@dataclass(frozen=True, repr=False)
class Result:
    """A Study's tables, verdict and Programs."""

    findings: Findings
    #: Where it was saved, and its MLflow run. A dry run has neither.
    folder: Path | None = None
    exports: list[Export] = field(default_factory=list)
    run_id: str | None = None
    #: Why MLflow does not have all of it, if that is so.
    tracking_problem: str | None = None
    #: Where the task file has several variables, the Result for each.
    variables: dict[str, Result] = field(default_factory=dict)

    @classmethod
    def of_preview(cls, study: str, preview: pd.DataFrame) -> Result:
        total = preview[["calls", "tokens", "cost"]].sum()
        cost = "an unknown cost" if preview["cost"].isna().any() else f"${total['cost']:,.2f}"
        line = (
            f"About {total['calls']:,.0f} calls, {total['tokens']:,.0f} prompt tokens and {cost}, "
            "less what is cached. No model was called."
        )
        return cls(Findings(study, [line], {"preview": preview}, pd.DataFrame()))

    @property
    def table(self) -> pd.DataFrame:
        """The main table of what `optimize`, `study` or `compare` returns."""
        return next(iter(self.tables.values()))

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the results folder, by name."""
        return self.findings.tables

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each test item, under each Model and Condition."""
        return self.findings.predictions

    @property
    def summary(self) -> str:
        """The findings in plain words."""
        return "\n".join(self.findings.summary)

    @property
    def best(self) -> Any:
        """The winning Program, or a dict of them by variable. The export is `folder / "best"`."""
        if self.variables:
            return Programs({name: result.best for name, result in self.variables.items()})
        for export in self.exports:
            if BEST in export.folders:
                return export.program
        raise UnstickError("Only a finished run of `optimize` has a winning Program.")

    def __repr__(self) -> str:
        return str(self.findings.answer or self.summary)

    def _repr_html_(self) -> str:
        return notebook_view(self.findings)

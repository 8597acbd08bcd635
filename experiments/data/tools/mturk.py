"""MTurk's batch results: a row for each assignment, with `Input.` and `Answer.` columns."""

import json
from contextlib import suppress
from typing import Any

import pandas as pd

from unstick.experiments.data.cells import as_text, per_value
from unstick.experiments.data.nested import unnested
from unstick.experiments.data.tools.export import ToolExport, starting
from unstick.experiments.data.wording import left_out

CODER, FORM = "WorkerId", "Answer.taskAnswers"


def read(table: pd.DataFrame) -> ToolExport | None:
    if CODER not in table:
        return None
    if FORM in table:
        table = table.assign(**{FORM: per_value(as_text(table[FORM]), _form)})
    plain, notes = unnested(table), []
    texts = starting(plain, "Input.") or [name for name in plain.columns if name != CODER]
    answers = starting(plain, "Answer.")
    if "AssignmentStatus" in plain:
        rejected = as_text(plain["AssignmentStatus"]) == "Rejected"
        plain, notes = plain[~rejected], left_out(rejected.sum(), "that you rejected", "assignment")
    return ToolExport(
        "MTurk" if answers else "", plain, texts, answers or texts, CODER, notes=notes
    )


def _form(cell: str) -> Any:
    """A form of Crowd HTML Elements sends all its answers as one JSON object in a list."""
    with suppress(ValueError, TypeError):
        [answers] = json.loads(cell)
        return answers
    return cell or None

"""Files from crowd-work and survey platforms: MTurk and Qualtrics."""

import json
from contextlib import suppress
from typing import Any

import pandas as pd

from unstick.data.cells import as_text, per_value
from unstick.data.formats.nested import unnested
from unstick.data.tools.base import ToolTable, starting
from unstick.data.wording import left_out

MTURK_CODER, MTURK_FORM = "WorkerId", "Answer.taskAnswers"
QUALTRICS_COLUMNS = {
    *("StartDate", "EndDate", "Status", "IPAddress", "Progress", "Duration (in seconds)"),
    *("Finished", "RecordedDate", "ResponseId", "RecipientLastName", "RecipientFirstName"),
    *("RecipientEmail", "ExternalReference", "LocationLatitude", "LocationLongitude"),
    *("DistributionChannel", "UserLanguage"),
}
# The second heading of some standard columns.
QUALTRICS_HEADINGS = {"ResponseId": "Response ID", "StartDate": "Start Date", "V1": "ResponseID"}


def read_mturk(table: pd.DataFrame) -> ToolTable | None:
    """MTurk's batch results: a row for each assignment, with `Input.` and `Answer.` columns."""
    if MTURK_CODER not in table:
        return None
    if MTURK_FORM in table:
        table = table.assign(**{MTURK_FORM: per_value(as_text(table[MTURK_FORM]), _form)})
    plain, notes = unnested(table), []
    texts = starting(plain, "Input.") or [name for name in plain.columns if name != MTURK_CODER]
    answers = starting(plain, "Answer.")
    if "AssignmentStatus" in plain:
        rejected = as_text(plain["AssignmentStatus"]) == "Rejected"
        plain, notes = plain[~rejected], left_out(rejected.sum(), "that you rejected", "assignment")
    return ToolTable(
        "MTurk" if answers else "", plain, texts, answers or texts, MTURK_CODER, notes=notes
    )


def _form(cell: str) -> Any:
    """A form of Crowd HTML Elements sends all its answers as one JSON object in a list."""
    with suppress(ValueError, TypeError):
        [answers] = json.loads(cell)
        return answers
    return cell or None


def read_qualtrics(table: pd.DataFrame) -> ToolTable | None:
    """Qualtrics' responses. Below the names stand the questions and, in CSV, the import ids."""
    top = [as_text(row) for _, row in table.head(2).iterrows()]
    ends = [
        count
        for count, row in enumerate(top, 1)
        if row.str.match(r'\{\s*["\']ImportId').any()
        or any(row.get(name) == heading for name, heading in QUALTRICS_HEADINGS.items())
    ]
    if not ends and not {"ResponseId", "RecordedDate"} <= set(table):
        return None
    rows, own = max(ends, default=0), [name for name in table if name not in QUALTRICS_COLUMNS]
    return ToolTable("Qualtrics", table[rows:], own, own, header_rows=rows)

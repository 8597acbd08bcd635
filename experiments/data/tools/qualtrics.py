"""Qualtrics' exports. Below the column names stand the questions and, in CSV, the import ids."""

import pandas as pd

from unstick.experiments.data.cells import as_text
from unstick.experiments.data.tools.export import ToolExport

BOOKKEEPING = {
    *("StartDate", "EndDate", "Status", "IPAddress", "Progress", "Duration (in seconds)"),
    *("Finished", "RecordedDate", "ResponseId", "RecipientLastName", "RecipientFirstName"),
    *("RecipientEmail", "ExternalReference", "LocationLatitude", "LocationLongitude"),
    *("DistributionChannel", "UserLanguage"),
}
# The second heading of some standard columns.
HEADINGS = {"ResponseId": "Response ID", "StartDate": "Start Date", "V1": "ResponseID"}


def read(table: pd.DataFrame) -> ToolExport | None:
    top = [as_text(row) for _, row in table.head(2).iterrows()]
    ends = [
        count
        for count, row in enumerate(top, 1)
        if row.str.match(r'\{\s*["\']ImportId').any()
        or any(row.get(name) == heading for name, heading in HEADINGS.items())
    ]
    if not ends and not {"ResponseId", "RecordedDate"} <= set(table):
        return None
    rows, own = max(ends, default=0), [name for name in table.columns if name not in BOOKKEEPING]
    return ToolExport("Qualtrics", table[rows:], own, own, header_rows=rows)

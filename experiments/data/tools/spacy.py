"""spaCy's text categories in JSON: `{"text": ..., "cats": {"PRAISE": 1.0, "COMPLAINT": 0.0}}`."""

import pandas as pd

from unstick.experiments.data.nested import unnested
from unstick.experiments.data.tools.export import ToolExport, starting

TOOL = "spaCy"


def read(table: pd.DataFrame) -> ToolExport | None:
    if not {"text", "cats"} <= set(table):
        return None
    cats = [cell if isinstance(cell, dict) else {} for cell in table["cats"].tolist()]
    names = {name for row in cats for name in row}
    if not names:
        return None
    plain = unnested(table)
    # A lone category is a question of yes or no, and a score is no label without a threshold.
    if len(names) == 1 or any(value not in (0, 1, None) for row in cats for value in row.values()):
        return ToolExport(TOOL, plain, ["text"], starting(plain, "cats."))
    chosen = [[name for name in row if row[name]] if _is_coded(row) else None for row in cats]
    multilabel = any(row is not None and len(row) != 1 for row in chosen)
    plain["cats"] = pd.Series(chosen, plain.index, dtype=object)
    return ToolExport(TOOL, plain, ["text"], ["cats"], multilabel=multilabel)


def _is_coded(row: dict[str, float | None]) -> bool:
    return any(value is not None for value in row.values())

"""doccano's text classification exports. JSON has lists of labels, and CSV joins them with `#`."""

import re

import pandas as pd

from unstick.experiments.data.cells import as_text, per_value
from unstick.experiments.data.nested import unnested
from unstick.experiments.data.tools.export import ToolExport

JOINT = re.compile(r"(?<=\S)#(?=[^\s#])")


def read(table: pd.DataFrame) -> ToolExport | None:
    if not {"id", "text", "label", "Comments"} <= set(table):
        return None
    plain, labels = unnested(table).copy(), table["label"]
    if isinstance(labels.dtype, pd.StringDtype) and any(map(JOINT.search, set(as_text(labels)))):
        plain["label"] = per_value(
            as_text(labels), lambda cell: JOINT.split(cell) if cell else None
        )
    return ToolExport("doccano", plain, ["text"], ["label"])

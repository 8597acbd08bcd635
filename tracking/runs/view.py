"""The saved view with which MLflow's table of runs opens: one Study's Conditions side by side."""

import json
from typing import Any

from unstick.tracking.runs.parent import PARENT

VIEW = "unstick"
METRICS = ("macro_f1", "rescue", "corruption")


def save_view(client: Any, experiment: str, parent: str) -> None:
    columns = ["tags.`kind`", *(f"metrics.`{name}`" for name in METRICS)]
    # Widths hold only for the columns whose order is given.
    widths = {"attributes.`Run Name`": 235, "runDateAndNestInfo": 100}
    widths |= dict.fromkeys(columns, 100)
    section = {"metricSectionId": VIEW, "deleted": False, "isGenerated": False}
    charts: list[dict[str, Any]] = [
        {"uuid": name, "type": "BAR", "metricKey": name, **section} for name in METRICS
    ]
    view = {
        "searchFilter": f"tags.`{PARENT}` = '{parent}'",
        "orderByKey": "metrics.`macro_f1`",
        "orderByAsc": False,
        "selectedColumns": [*columns, "attributes.`Duration`"],
        "columnOrder": list(widths),
        "columnWidths": widths,
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [
            {"uuid": VIEW, "name": "Conditions", "display": True, "cardHeight": 560}
        ],
        "compareRunCharts": charts,
        "isAccordionReordered": True,
    }
    client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(view))

"""Gives each role its column: as the user names it, else as the labelling tool does."""

import pandas as pd

from unstick.experiments.data.columns import (
    called,
    find_column,
    find_label_columns,
    find_text_column,
)
from unstick.experiments.data.tools import ToolExport
from unstick.experiments.data.wording import listed
from unstick.programs.errors import UnstickError
from unstick.programs.task import Columns, Task


def assign_roles(
    export: ToolExport, named: Columns, task: Task | None, has_header: bool
) -> Columns:
    """Check the columns that are named, and fill in the others."""
    table = export.table
    roles = {
        role: find_column(table, name)
        for role in ("text", "coder", "adjudicated", "id", "split", "group")
        if (name := getattr(named, role)) is not None
    }
    label = list(dict.fromkeys(find_column(table, name) for name in named.label))
    show = [find_column(table, name) for name in named.show]

    def free(among: list[str] | None = None) -> pd.DataFrame:
        taken = {*roles.values(), *label, *show}
        return table[[name for name in (table if among is None else among) if name not in taken]]

    for role in ("id", "split"):
        if role not in roles and len(found := called(free(), {role})) == 1:
            roles[role] = found[0]
    if "text" not in roles:
        has_header = has_header or bool(roles or label or export.texts)
        roles["text"] = find_text_column(free(export.texts), has_header)
    label = label or find_label_columns(free(export.labels), task)
    if given_away := {*label, roles.get("adjudicated")} & {roles["text"], *show}:
        raise UnstickError(
            f"The column {listed(given_away)} holds the labels, so the model may not read it too."
        )
    if len(label) > 1 and not (task and task.multilabel):
        if "coder" in roles:
            raise UnstickError("With --coder-column, the labels are in one --label-column.")
    elif export.coder and export.coder not in label:
        roles.setdefault("coder", export.coder)
    return Columns(**roles, label=label, show=show)

"""Label Studio's exports: JSON, with its nested tasks, and the flat CSV, TSV and JSON-MIN."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pandas as pd

from unstick.data.cells import as_text, per_value
from unstick.data.formats.nested import unnested
from unstick.data.tools.base import ToolTable, starting
from unstick.data.wording import left_out

TOOL, CODER = "Label Studio", "annotator"
BOOKKEEPING = {"id", CODER, "annotation_id", "created_at", "updated_at", "lead_time", "agreement"}


def read_tasks(table: pd.DataFrame) -> ToolTable | None:
    """Label Studio's JSON.

    A row for each annotation, and a column for each control. Predictions are not read.
    """
    if not {"data", "annotations"} <= set(table):
        return None
    tasks = table.filter(items=["id", "data", "meta"]).to_dict("records")
    made = [cell if isinstance(cell, list) else [] for cell in table["annotations"].tolist()]
    if not all(isinstance(task["data"], dict) for task in tasks) or not all(
        isinstance(annotation, dict) and "result" in annotation
        for own in made
        for annotation in own
    ):
        return None
    rows, controls, skipped = [], dict[str, Any](), 0
    for task, annotations in zip(tasks, made, strict=True):
        done = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
        skipped += len(annotations) - len(done)
        for annotation in done or [{"result": []}]:
            answers: dict[str, list[Any]] = {}
            for control, value in _answers(annotation["result"] or []):
                answers.setdefault(control, []).append(value)
            coder = annotation.get("completed_by")
            rows.append(task | {CODER: coder.get("id") if isinstance(coder, dict) else coder})
            rows[-1] |= answers
            controls |= answers
    plain = unnested(pd.DataFrame(rows, dtype=object))
    notes = left_out(skipped, "that the annotator skipped", "annotation")
    return ToolTable(TOOL, plain, starting(plain, "data."), list(controls), CODER, notes=notes)


def read_rows(table: pd.DataFrame) -> ToolTable | None:
    """Label Studio's CSV, TSV and JSON-MIN.

    One choice is written as it is, and several as `{"choices": [...]}`.
    """
    if CODER not in table or not {"id", "annotation_id"} & set(table):
        return None
    cells = {name: as_text(table[name]) for name in table.columns if name not in BOOKKEEPING}
    several = {
        name: per_value(column, _choices)
        for name, column in cells.items()
        if column.str.match(r'\{\s*"choices"').any()
    }
    plain = unnested(table.assign(**several))
    own = [name for name in plain.columns if name not in BOOKKEEPING]
    # Other files have an `id` and an `annotator` too, and mean the same by them.
    return ToolTable(TOOL if several or "annotation_id" in table else "", plain, own, own, CODER)


def _answers(results: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The answers that classify a text. Spans and remarks do not."""
    for result in results:
        value = result.get("value", {})
        paths = [" > ".join(path) for path in value.get("taxonomy", [])]
        rating = [value["rating"]] if "rating" in value else []
        for answer in [*value.get("choices", []), *paths, *rating]:
            yield result["from_name"], answer


def _choices(cell: str) -> Any:
    with suppress(ValueError, TypeError, KeyError):
        return json.loads(cell)["choices"]
    return [cell] if cell.strip() else None

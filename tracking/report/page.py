"""The report: one file that opens offline."""

import difflib
import re
from base64 import b64encode
from pathlib import Path
from typing import Any

import pandas as pd

from unstick.data.formats.spreadsheet import flattened
from unstick.evaluation.keys import KEY, rows_of, unthresholded
from unstick.evaluation.standing import Standing
from unstick.tracking.findings import FIGURES, Findings
from unstick.tracking.report.drawing import draw
from unstick.tracking.report.explorer import explorer_data
from unstick.tracking.templating import template

REPORT, FIGURES_FOLDER = "report.html", "figures"
# These have a section of their own, or are only for reproducing a run.
NOT_LISTED = {"results", "prompts", "trials", "validation", "split", "gains"}
MOST_ROWS = 200


def write_report(findings: Findings, folder: Path) -> None:
    """Write `report.html` into the folder, and each figure as SVG and PNG."""
    tables, figures = findings.tables, []
    for chart in (chart for chart in findings.charts if len(chart.plot.data)):
        images = draw(chart)
        (folder / FIGURES_FOLDER).mkdir(exist_ok=True)
        for kind, image in images.items():
            (folder / FIGURES_FOLDER / f"{chart.name}.{kind}").write_bytes(image)
        figures.append((chart, b64encode(images["svg"]).decode()))

    results = tables.get("results", pd.DataFrame())
    rows = [row | {"at": at} for at, row in enumerate(results.to_dict("records"))]
    gains = tables.get("gains", pd.DataFrame()).to_dict("records")
    page = template("report.html.jinja").render(
        findings=findings,
        rows=rows,
        informative=Standing.INFORMATIVE,
        several=len(rows) and len(results.groupby(["dataset", "model"])) > 1,
        measures={name: title for name, title in FIGURES.items() if name in results},
        gains=[gain for gain in gains if gain["step"]],
        figures=figures,
        prompts=_prompts(tables["prompts"], results) if rows else [],
        tables={name: _listed(tables[name]) for name in tables if name not in NOT_LISTED},
        items=explorer_data(results, findings.predictions) if rows else None,
    )
    (folder / REPORT).write_text(page, encoding="utf-8", errors="replace")


def _prompts(prompts: pd.DataFrame, results: pd.DataFrame) -> list[dict[str, Any]]:
    shown = []
    for row in prompts.merge(unthresholded(results)[KEY]).to_dict("records"):
        start = rows_of(prompts, row, row["start"])["prompt"]
        compared = len(start) and row["start"] != row["condition"]
        shown.append(row | {"changes": changes(start[0], row["prompt"]) if compared else None})
    return shown


def changes(before: str, after: str) -> list[tuple[str, str]]:
    """A word-by-word diff: pieces that are the `same`, deleted (`del`) or inserted (`ins`)."""
    old, new = (re.findall(r"\s+|\S+", text) for text in (before, after))
    pieces = []
    matcher = difflib.SequenceMatcher(str.isspace, old, new, autojunk=False)
    for step, a, b, c, d in matcher.get_opcodes():
        if step == "equal":
            pieces.append(("same", "".join(old[a:b])))
        else:
            pieces += [("del", "".join(old[a:b])), ("ins", "".join(new[c:d]))]
    return [piece for piece in pieces if piece[1]]


def _listed(table: pd.DataFrame) -> dict[str, Any]:
    def cell(value: Any) -> str:
        value = flattened(value)
        return "" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    rows = [list(map(cell, row)) for row in table[:MOST_ROWS].itertuples(index=False)]
    return {"columns": list(table.columns), "rows": rows, "total": len(table)}

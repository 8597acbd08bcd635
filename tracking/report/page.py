"""The report, which is one file that opens offline, and its opening for a notebook."""

from base64 import b64encode
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from unstick.data.formats.spreadsheet import flattened
from unstick.evaluation import answer
from unstick.evaluation.glossary import TERMS, in_plain_words, measure_name
from unstick.evaluation.keys import BASELINE, KEY, on_winners_model, with_zero_shot
from unstick.evaluation.standing import Standing
from unstick.programs.predictions import Outcome
from unstick.tracking.findings import FIGURES, Chart, Findings
from unstick.tracking.report.drawing import condition_colours, draw, for_dark_pages, width_of
from unstick.tracking.report.explorer import explorer_data
from unstick.tracking.report.prompts import prompt_sections
from unstick.tracking.templating import template

REPORT, FIGURES_FOLDER = "report.html", "figures"
# These have a section of their own, or are only for reproducing a run.
NOT_LISTED = {"results", "prompts", "trials", "validation", "split", "gains", "rules", "items"}
SECTIONS = ("suspect_labels", "agreement", "alt_test", "versions")
NOT_LISTED |= {"training_errors", *SECTIONS}
MOST_ROWS, MOST_CHARACTERS = 200, 2000
MOST_PAIRS, ERRORS_A_PAIR = 12, 30


def write_report(findings: Findings, folder: Path) -> None:
    """Write `report.html` into the folder, and each figure as SVG and PNG."""
    if findings.variables:
        (folder / REPORT).write_text(_variables(findings, True), encoding="utf-8", errors="replace")
        return
    tables, rows, figures = findings.tables, _rows(findings), []
    for chart in (chart for chart in findings.charts if not chart.plot.is_empty):
        images = draw(chart, _colours(rows))
        (folder / FIGURES_FOLDER).mkdir(exist_ok=True)
        for kind, image in images.items():
            (folder / FIGURES_FOLDER / f"{chart.name}.{kind}").write_bytes(image)
        # The page has these bars as text, which stays legible at any width.
        if chart.plot.kind != "bars":
            figures.append(_figure(chart, images["svg"]))

    items = None
    if len(rows):
        items = explorer_data(rows, findings.predictions, tables.get("items"))
        rows["mostly"] = _mostly_rescued(rows, findings.predictions)
    gains = tables.get("gains", pd.DataFrame()).to_dict("records")
    page = template("report.html.jinja").render(
        _opening(findings, rows),
        rows=rows.to_dict("records"),
        measures={name: title for name, title in FIGURES.items() if name in rows},
        terms=TERMS,
        gains=[gain for gain in gains if gain["step"]],
        figures=figures,
        prompts=prompt_sections(tables, rows) if len(rows) else [],
        tables={name: _listed(tables[name]) for name in tables if name not in NOT_LISTED},
        items=items,
        sections={name: _listed(_shown(tables[name])) for name in SECTIONS if name in tables},
        errors=_by_pair(tables["training_errors"]) if "training_errors" in tables else [],
    )
    (folder / REPORT).write_text(page, encoding="utf-8", errors="replace")


def notebook_view(findings: Findings) -> str:
    """The report's opening, with the main table and the main figure."""
    if findings.variables:
        return _variables(findings, False)
    rows, table = _rows(findings), next(iter(findings.tables.values()))
    charts = [] if findings.answer else [own for own in findings.charts if not own.plot.is_empty]
    if "kind" in table:
        names = [*KEY[1:], *(name for name in FIGURES if name in table)]
        table = table[names if table["dataset"].nunique() == 1 else ["dataset", *names]]
    return template("notebook.html.jinja").render(
        _opening(findings, rows),
        figures=[_figure(chart, draw(chart, _colours(rows))["svg"]) for chart in charts[:1]],
        table=_listed(table),
    )


def _variables(findings: Findings, is_page: bool) -> str:
    """Each variable's opening. On the page, each leads to its own report."""
    view = template("notebook.html.jinja")
    views = {
        name: view.render(_opening(own, _rows(own)), table=None)
        for name, own in findings.variables.items()
    }
    return template("variables.html.jinja").render(findings=findings, views=views, is_page=is_page)


def _by_pair(errors: pd.DataFrame) -> list[dict[str, Any]]:
    pairs = errors.groupby(["gold", "prediction"], sort=False)
    shown = ["text", "beside", "confidence"]
    return [
        dict(own.iloc[0]) | {"table": _listed(_shown(own[shown]), ERRORS_A_PAIR)}
        for _, own in islice(pairs, MOST_PAIRS)
    ]


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    """Without its blank columns, and with plain headings."""
    filled = table.loc[:, (table != "").any()]
    return filled.rename(columns=lambda name: name.replace("_", " "))


def _opening(findings: Findings, rows: pd.DataFrame) -> dict[str, Any]:
    bars = []
    if findings.answer:
        own = answer.by_condition(on_winners_model(rows))
        bars = own[own["kind"] != BASELINE].to_dict("records")
    return {
        "findings": findings,
        "questions": answer,
        "bars": bars,
        "informative": Standing.INFORMATIVE,
        "measure": measure_name(findings.facts.get("objective", "")),
    }


def _rows(findings: Findings) -> pd.DataFrame:
    """The results, with each row's unique name, its description, and its Condition's colour."""
    rows = findings.tables.get("results", pd.DataFrame())
    if rows.empty:
        return rows
    names = rows["condition"]
    for part in (part for part in ("model", "dataset") if rows[part].nunique() > 1):
        names = names + " · " + rows[part]
    colours = condition_colours(rows["base_condition"])
    about = list(map(in_plain_words, rows.to_dict("records")))
    return rows.assign(name=names, about=about, colour=rows["base_condition"].map(colours))


def _colours(rows: pd.DataFrame) -> dict[str, str]:
    return dict(zip(rows["condition"], rows["colour"], strict=True)) if len(rows) else {}


def _mostly_rescued(rows: pd.DataFrame, predictions: pd.DataFrame) -> list[str]:
    """For each row, the gold label that most of its rescues have, with its share."""
    found = []
    for _, own, zero in with_zero_shot(rows, predictions):
        now = Outcome(own)
        counts = (now.changes_from(Outcome(zero)).rescued & (now.gold | now.multilabel)).sum(axis=0)
        top = counts.argmax()
        found.append(f"{counts[top] / counts.sum():.0%} {now.labels[top]}" if counts.any() else "")
    return found


def _figure(chart: Chart, svg: bytes) -> dict[str, Any]:
    light, dark = (b64encode(image).decode() for image in (svg, for_dark_pages(svg)))
    return {"chart": chart, "light": light, "dark": dark, "width": round(width_of(chart.plot))}


def _listed(table: pd.DataFrame, most: int = MOST_ROWS) -> dict[str, Any]:
    def cell(value: Any) -> str:
        value = flattened(value)
        text = f"{value:.3f}" if isinstance(value, float) else str(value)[:MOST_CHARACTERS]
        return "" if pd.isna(value) else text

    rows = [list(map(cell, row)) for row in table[:most].itertuples(index=False)]
    return {"columns": list(table.columns), "rows": rows, "total": len(table)}

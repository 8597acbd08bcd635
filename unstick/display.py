"""Results in the terminal."""

import shlex
import shutil
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from unstick.evaluation.keys import THRESHOLD, Key, unthresholded
from unstick.evaluation.standing import Standing
from unstick.experiments.result import Result
from unstick.tracking.exports.export import BEST
from unstick.tracking.findings import FIGURES
from unstick.tracking.report.page import REPORT

SHOWN_TABLES = ("by_model", "agreement")
COUNTS = {"rescue": ("rescued", "reference_errors"), "corruption": ("corrupted", "reference_right")}
WIDTH_OF_A_LOG = 160


def show(result: Result) -> None:
    """Print a Result: its main tables, its summary, and the commands to try next."""
    console = _console()
    if "kind" in result.table:
        for (dataset, model), rows in result.table.groupby(["dataset", "model"], sort=False):
            console.print(f"\n{model} on {dataset}", style="bold")
            console.print(_results(rows))
            for row in unthresholded(rows[rows["notes"] != ""]).itertuples():
                console.print(f"{row.condition}: {row.notes}")
    else:
        show_table(result.table)
    for name in SHOWN_TABLES:
        if len(table := result.tables.get(name, ())) > 1:
            console.print()
            show_table(table)
    for sentence in result.findings.summary:
        console.print(f"\n{sentence}", soft_wrap=True)
    if result.tracking_problem:
        console.print(
            f"\nThe results are saved, but not all are tracked. {result.tracking_problem}"
        )
    if result.folder:
        console.print(
            f"\nSaved in {result.folder}, and as MLflow run {result.run_id}. Next:",
            *_next_steps(result),
            sep="\n  ",
            soft_wrap=True,
        )


def show_table(rows: pd.DataFrame) -> None:
    table = _table()
    for name in rows:
        table.add_column(Text(str(name)), overflow="fold")
    for row in rows.itertuples(index=False):
        table.add_row(*(Text(_cell(value)) for value in row))
    _console().print(table)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = shutil.get_terminal_size((WIDTH_OF_A_LOG, 0)).columns
    return console


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)


def _results(rows: pd.DataFrame) -> Table:
    """The results table, with an interval under each figure and counts under the rates."""
    figures = [name for name in FIGURES if name in rows and rows[name].notna().any()]
    priced = (rows["cost_per_1000"] > 0).any()
    table = _table()
    table.add_column("condition", overflow="fold")
    titles = [*(FIGURES[name] for name in figures), "invalid", "calls\nseconds"]
    for title in [*titles, "$ a 1,000"] if priced else titles:
        table.add_column(title, justify="right", overflow="fold")
    for row in rows.to_dict("records"):
        name = row["base_condition"] + f"\n {THRESHOLD}" * Key.of(row).threshold
        if row["standing"] != Standing.INFORMATIVE:
            name += f"\n({row['standing']})"
        work = f"{row['model_calls']:,}\n{row['seconds']:.0f} s" if row["seconds"] else ""
        cells = [_figure(row, figure) for figure in figures]
        cost = [f"{row['cost_per_1000']:.4f}"] if priced else []
        table.add_row(Text(name), *cells, f"{row['invalid']:.1%}", work, *cost)
    return table


def _figure(row: dict[str, Any], name: str) -> Text:
    if pd.isna(row[name]) or (name == "rescue" and row["standing"] != Standing.INFORMATIVE):
        return Text("n/a")
    low, high = (f"{row[f'{name}_{end}']:.2f}".replace("0.", ".") for end in ("low", "high"))
    interval = "too few items" if pd.isna(row[f"{name}_low"]) else f"{low},{high}"
    cell = Text(f"{row[name]:.3f}\n").append(interval, "dim")
    if name in COUNTS:
        cell.append("\n{}/{}".format(*map(row.get, COUNTS[name])), "dim")
    if pd.notna(row.get(f"{name}_sd")):
        cell.append(f"\nsd {row[f'{name}_sd']:.3f}", "dim")
    return cell


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:,.3f}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)


def _next_steps(result: Result) -> list[str]:
    assert result.folder
    steps = [
        f"python -m webbrowser {shlex.quote((result.folder / REPORT).resolve().as_uri())}",
        "unstick ui",
    ]
    if result.exports:
        best = shlex.quote(str(result.folder / BEST))
        steps.append(f"cat {best}/prompt.txt")
        steps.append(f"unstick annotate corpus.csv --program {best} --output labelled.csv")
    return steps

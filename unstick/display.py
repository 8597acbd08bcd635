"""Results in the terminal."""

import shutil
import textwrap
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from unstick.evaluation.answer import HELPED, NEXT, SHIP, Answer, by_condition
from unstick.evaluation.cautions import mishaps
from unstick.evaluation.glossary import measure_name
from unstick.evaluation.keys import BASELINE, REFERENCE, on_winners_model
from unstick.evaluation.standing import Standing
from unstick.experiments.result import Result
from unstick.tracking.report.page import REPORT

#: What the answer of a comparison fits in.
LINES, WIDTH = 40, 100
WIDTH_OF_A_LOG = 160
LONGEST_NAME, LONGEST_CELL, FEWEST_ROWS, MOST_ROWS = 22, 40, 6, 20


def show(result: Result) -> None:
    """Print a Result: the answer and a line for each Condition, or a Study's table and summary."""
    console = _console()
    if result.findings.answer:
        console.width = min(console.width, WIDTH)
        _show_comparison(console, result, result.findings.answer)
        return
    if result.findings.variables:
        console.width = min(console.width, WIDTH)
        _show_variables(console, result)
        return
    if "kind" in result.table:
        for _, rows in result.table.groupby(["dataset", "model"], sort=False):
            console.print("", _conditions(by_condition(rows), result, console.width))
    elif result.folder:
        _show_study(console, result)
    else:
        show_table(result.table)
    if len(result.tables.get("by_model", ())) > 1:
        console.print()
        show_table(result.tables["by_model"])
    for sentence in result.findings.summary:
        console.print(f"\n{sentence}", soft_wrap=True)
    if result.folder:
        console.print("", *_places(result), sep="\n", soft_wrap=True)


def show_table(rows: pd.DataFrame, widths: dict[str, int] | None = None) -> None:
    table = _table()
    for name in rows:
        table.add_column(Text(str(name)), overflow="fold", width=(widths or {}).get(name))
    for row in rows.itertuples(index=False):
        table.add_row(*(Text(_cell(value)) for value in row))
    _console().print(table)


def show_estimate(rows: pd.DataFrame) -> None:
    """Print shares and their differences, or a regression, with each interval beside its value."""
    table = rows.rename(columns={"low": "estimate_low", "high": "estimate_high"})
    for name in [name.removesuffix("_low") for name in table if name.endswith("_low")]:
        ends = zip(table[name], table.pop(f"{name}_low"), table.pop(f"{name}_high"), strict=True)
        table[name] = [
            f"{it:.3f} ({a:.3f} to {b:.3f})" if pd.notna(it) else "" for it, a, b in ends
        ]
    gaps = table.filter(["against", "difference", "naive_difference"])
    if "note" in table:
        table["share"] = table["share"].mask(table["share"] == "", table.pop("note"))
    show_table(table.drop(columns=gaps.columns))
    if len(gaps.columns):
        print()
        show_table(table.filter(["variable", "label", "group"]).join(gaps).dropna(subset="against"))


def _show_comparison(console: Console, result: Result, answer: Answer) -> None:
    sides = Table.grid(padding=(0, 2))
    for side in answer.sides:
        counts = f"fixes {side.fixed:,}", f"breaks {side.broken:,}"
        name = Text(side.name[:LONGEST_NAME])
        sides.add_row(side.role, name, *counts, Text(f"{answer.measure} {side.score:.3f}"))
    opening: list[Any] = [
        Text(f"{HELPED} {answer.helped}.", "bold"),
        *_indented(console, answer.why, answer.basis),
        Padding.indent(sides, 4),
        Text(f"\n{SHIP} {answer.ship}.", "bold"),
        *_indented(console, *answer.about, *answer.remarks),
        Text(f"\n{NEXT}", "bold"),
    ]
    places = _next_steps(console, answer.command, result)
    closing = _indented(console, *_closing(result), indent="")

    rows = by_condition(on_winners_model(result.table))
    used = sum(len(console.render_lines(part)) for part in [*opening, *places, *closing])
    # A blank line, the title and three of heading, and the line on what was left out.
    room = max(LINES - used - 6, FEWEST_ROWS)
    is_needed = rows["winner"] | (rows["kind"] == BASELINE) | (rows["base_condition"] == REFERENCE)
    shown = rows["validation"].mask(is_needed, float("inf")).rank(method="first", ascending=False)
    kept = rows if len(rows) <= room + 1 else rows[shown <= room]
    console.print(*opening, sep="\n")
    console.print(*places, "", sep="\n", soft_wrap=True)
    console.print(_conditions(kept, result, console.width))
    if len(kept) < len(rows):
        console.print(f"{len(rows) - len(kept)} more conditions are in the report.")
    for line in closing:
        console.print(line)


def _show_study(console: Console, result: Result) -> None:
    """Its main table. A narrow terminal gets only the columns that have room to be read."""
    name, rows = next(iter(result.tables.items()))
    shared = [key for key in ("model", "dataset") if key in rows and rows[key].nunique() == 1]
    title = f"{name}.csv", " on ".join(rows[key].iloc[0] for key in shared)
    console.print(Text(": ".join(filter(None, title)), "bold"))
    shown = rows[:MOST_ROWS].drop(columns=shared)
    shown = shown.rename(columns=lambda column: column.replace("_", " "))
    # Headings wrap between their words, and only long cells do.
    widths = {
        column: min(max(map(len, [*column.split(), *map(_cell, cells)])), LONGEST_CELL)
        for column, cells in shown.items()
    }
    fitting = shown.loc[:, (pd.Series(widths) + 2).cumsum() <= console.width]
    show_table(fitting, widths)
    if len(rows) > MOST_ROWS or fitting.shape != shown.shape:
        console.print("The report has the whole table.")


def _show_variables(console: Console, result: Result) -> None:
    answers = {name: own.answer for name, own in result.findings.variables.items() if own.answer}
    for name, answer in answers.items():
        console.print(Text(f"{name}. {SHIP} {answer.ship}.", "bold"))
        helped = f"{HELPED} {answer.helped}. {answer.why}"
        console.print(*_indented(console, *answer.about, helped, *answer.remarks), "", sep="\n")
    console.print(Text(NEXT, "bold"))
    console.print(*_next_steps(console, answer.command, result), sep="\n", soft_wrap=True)


def _next_steps(console: Console, command: str, result: Result) -> list[str]:
    if len(command) + 2 > console.width:
        # A command is broken only where a shell allows.
        command = command.replace(" --output", " \\\n    --output")
    return [f"  {line}" for line in [command, *_places(result)]]


def _indented(console: Console, *paragraphs: str, indent: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(console.width, indent, indent, break_on_hyphens=False)
    return [line for paragraph in paragraphs for line in wrapper.wrap(paragraph)]


def _closing(result: Result) -> list[str]:
    """The other Models, the texts that were cut or unreadable, and the bill."""
    lines = list(result.tables.get("models", pd.DataFrame({"finding": []}))["finding"].dropna())
    if len(lines) > 3:
        lines[2:] = [f"{len(lines) - 2} more models are in the report."]
    items = result.predictions
    counts = [f"{items['id'][own].nunique():,} {what}" for what, own in mishaps(items).items()]
    remarks = [f"Test texts, under some conditions: {', '.join(counts)}."] * bool(counts)
    if cost := result.table["cost"].sum():
        remarks.append(f"The conditions cost ${cost:,.2f}.")
    return [*lines, " ".join(remarks)]


def _places(result: Result) -> list[str]:
    assert result.folder
    lines = [f"The report: {result.folder / REPORT}", "The runs, in MLflow: unstick ui"]
    if result.tracking_problem:
        lines[1] = f"The results are saved, but not all are tracked. {result.tracking_problem}"
    return lines


def _conditions(rows: pd.DataFrame, result: Result, width: int) -> Table:
    """In a narrow terminal, it leaves out the kinds and gives a standing by its last word."""
    is_wide = width >= WIDTH
    measure, first = measure_name(result.findings.facts["objective"])[:16], rows.iloc[0]
    table = _table()
    star = " (* is the winner)" if "winner" in rows else ""
    table.title = Text(f"{first['model']} on {first['dataset']}{star}", "bold", no_wrap=True)
    table.title_justify = "left"
    table.add_column("\ncondition", no_wrap=True, max_width=LONGEST_NAME + 2)
    if is_wide:
        table.add_column("\nkind", no_wrap=True)
    has_rules = result.table["fitted"].any()
    titles = [f"{measure} as\nit answers", *[f"{measure}\nfitted"] * bool(has_rules)]
    for title in [*titles, "errors fixed\n(rescue)", "answers broken\n(corruption)"]:
        table.add_column(Text(title), justify="right", no_wrap=True)
    for row in rows.to_dict("records"):
        scores = [row["as_it_answers"], row["with_rule"]] if has_rules else [row["objective"]]
        changes = [
            f"{row['rescued']:,} {_percent(row['rescue']):>6}",
            f"{row['corrupted']:,} {_percent(row['corruption']):>6}",
        ]
        if row["standing"] != Standing.INFORMATIVE:
            changes = [row["standing"] if is_wide else row["standing"].split()[-1], ""]
        is_winner = row.get("winner") and row["standing"] == Standing.INFORMATIVE
        name = Text(row["base_condition"] + " *" * bool(is_winner))
        cells = name, *[row["kind"]] * is_wide, *map(_cell, scores), *changes
        table.add_row(*cells, style="bold" if is_winner else None)
    return table


def _percent(share: float) -> str:
    return "" if pd.isna(share) else f"({share:.0%})"


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = shutil.get_terminal_size((WIDTH_OF_A_LOG, 0)).columns
    return console


def _table() -> Table:
    return Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:,.3f}"
    return f"{value:,}" if isinstance(value, int) and not isinstance(value, bool) else str(value)

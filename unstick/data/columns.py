"""Finding which column holds the text, the labels and the other roles.

Where two could be meant, an error asks the user to name one.
"""

import re
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from unstick.data.cells import as_text
from unstick.data.dataset import NoLabelsError
from unstick.data.headings import find_column
from unstick.data.tools.base import ToolTable
from unstick.data.wording import listed
from unstick.errors import UnstickError
from unstick.task import Columns, Task, normalise

TEXT_NAMES = {"text", "message", "comment", "comment_text", "tweet", "post", "content", "body"}
TEXT_NAMES |= {"sentence", "review", "utterance"}
SURE_LABEL_NAMES = {"label", "labels", "gold"}
LABEL_NAMES = SURE_LABEL_NAMES | {"class", "category", "target", "annotation"}
HEADINGS = TEXT_NAMES | LABEL_NAMES | {"response", "answer", "question", "title", "headline"}
SAMPLED_ROWS, MANY_VALUES, LONGEST_HEADING = 1000, 20, 6
# Chinese, Japanese and Thai put no space between words.
WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,3}|[^\W\d_]\S*")
JSON_OR_TIME = re.compile(r"""[\[{]\s*["'{\[].*|.{0,24}\d:\d\d:\d\d.{0,16}""", re.DOTALL)


def assign_roles(tool: ToolTable, named: Columns, task: Task | None, has_header: bool) -> Columns:
    """A column for each role: as the user names it, else as the tool does, else by its name."""
    table = tool.table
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
        if role not in roles and len(found := _called(free(), {role})) == 1:
            roles[role] = found[0]
    if "text" not in roles:
        has_header = has_header or bool(roles or label or tool.texts)
        roles["text"] = find_text_column(free(tool.texts), has_header)
    label = label or _find_label_columns(free(tool.labels), task)
    if given_away := {*label, roles.get("adjudicated")} & {roles["text"], *show}:
        raise UnstickError(
            f"The column {listed(given_away)} holds the labels, so the model may not read it too."
        )
    if len(label) > 1 and not (task and task.multilabel):
        if "coder" in roles:
            raise UnstickError("With --coder-column, the labels are in one --label-column.")
    elif tool.coder and tool.coder not in label:
        roles.setdefault("coder", tool.coder)
    return Columns(**roles, label=label, show=show)


def with_inputs(named: Columns, table: pd.DataFrame, names: list[str]) -> Columns:
    """Show the columns that a module's inputs name. If all name one, the first is the text."""
    columns = {field_name(column): column for column in table.columns}
    found = [columns[name] for name in map(field_name, names) if name in columns]
    if len(names) < 2:
        return named
    text = named.text or (found[0] if len(found) == len(names) else None)
    taken = {field_name(column) for column in [text or "", *named.show]}
    shown = [column for column in found if field_name(column) not in taken]
    return named.model_copy(update={"text": text, "show": [*named.show, *shown]})


def field_name(column: str) -> str:
    """A column's name as the name of a module's input."""
    return re.sub(r"\W+", "_", column.strip()).lower()


def _called(columns: Iterable[str], names: Collection[str]) -> list[str]:
    # The reader numbers a repeated name, as in `label.1`. That column is as much a candidate.
    return [column for column in columns if re.sub(r"\.\d+$", "", normalise(column)) in names]


def is_column_name(cell: str, text_column: str | None = None) -> bool:
    """Whether a cell is the named column, or a usual heading such as `Tweets` or `full_text`."""
    word = normalise(cell).rpartition("_")[2].removesuffix("s")
    return normalise(cell) == normalise(text_column or "text") or (
        " " not in cell.strip() and word in HEADINGS
    )


def text_candidates(table: pd.DataFrame) -> list[str]:
    """The columns that may hold the texts: those with a usual name, and all that hold prose."""
    plain, usual = _called(table, {"text"}), _called(table, TEXT_NAMES)
    alike = [
        name for name in table if usual and re.split(r"[\W_]", normalise(name))[-1] in TEXT_NAMES
    ]
    return [
        name
        for name, column in table.head(SAMPLED_ROWS).items()
        if name in (plain or usual + alike)
        or (normalise(name) not in LABEL_NAMES and _is_prose(column, 3 if plain else 2))
    ]


def find_text_column(table: pd.DataFrame, has_header: bool = True) -> str:
    """The one column that holds the texts. Raises if there are several, or none."""
    name = _only(text_candidates(table) or _in_use(table), "text")
    if not has_header and _lacks_header(table, name):
        raise UnstickError(
            f"The first row, with {name[:60]!r}, may be data and not a header. If it is data, add "
            "--no-header. If the file has a header, name the column of texts with --text-column."
        )
    return name


def _find_label_columns(table: pd.DataFrame, task: Task | None) -> list[str]:
    if task and task.multilabel:
        names = [*task.names, *(value for values in task.merge.values() for value in values)]
        if one_each := [name for name in table if normalise(name) in map(normalise, names)]:
            return one_each
    if not (others := _in_use(table)):
        raise NoLabelsError("No column is left to hold the label. Name one with --label-column.")
    usual = _called(others, LABEL_NAMES)
    if usual and not _called(usual, SURE_LABEL_NAMES):
        # A `target` or a `category` may as well be the topic, if another column has classes.
        cells = {name: as_text(table[name].head(SAMPLED_ROWS)) for name in others}
        usual = [n for n in others if n in usual or 1 < cells[n].nunique() < len(cells[n])]
    return [_only(usual or [n for n in others if not _is_serial(table[n])] or others, "label")]


def _is_serial(column: pd.Series) -> bool:
    """Whether each of many rows has a whole number of its own, which no class would."""
    cells = as_text(column.head(SAMPLED_ROWS)).str.strip()
    return bool(len(cells) > MANY_VALUES and cells.is_unique and cells.str.isdigit().all())


def beside(table: pd.DataFrame, show: Sequence[str]) -> pd.Series:
    """The shown columns of each row as "name: value" lines. Blank cells have no line."""
    lines = pd.Series("", index=table.index, dtype="str")
    for name in show:
        values = as_text(table[find_column(table, name)]).str.replace("\r\n", "\n").str.strip()
        lines += (f"{name.strip()}: " + values + "\n").where(values != "", "")
    return lines.str.removesuffix("\n")


def _in_use(table: pd.DataFrame) -> list[str]:
    # The reader gives this name to a saved index, and to the gap after a trailing separator.
    return [column for column in table.columns if not column.startswith("Unnamed: ")]


def _is_prose(column: pd.Series, least_words: int) -> bool:
    """Whether many cells have several words, and are too varied or too long to be classes."""
    cells = as_text(column).str.strip().loc[lambda cells: cells != ""]
    words = cells.str[:200].map(lambda c: 0 if JSON_OR_TIME.fullmatch(c) else len(WORD.findall(c)))
    is_varied = cells.nunique() > min(len(cells) / 2, MANY_VALUES)
    return bool(len(cells) and (words >= least_words).mean() > 0.25) and (
        is_varied or (cells.nunique() > 2 and words.median() > 3)
    )


def _lacks_header(table: pd.DataFrame, text_column: str) -> bool:
    """Whether the names could pass for a row of the table."""
    if is_column_name(text_column) or _called(table, LABEL_NAMES) or text_column.isdigit():
        return False
    head = table.head(SAMPLED_ROWS)
    like_cells = any(n.isdigit() or normalise(n) in map(normalise, as_text(head[n])) for n in head)
    return like_cells or len(_in_use(table)) == 1 or len(text_column.split()) > LONGEST_HEADING


def _only(candidates: list[str], role: str) -> str:
    if len(candidates) != 1:
        raise UnstickError(
            f"Cannot tell which column holds the {role}: {listed(candidates) or 'none is left'}. "
            f"Name it with --{role}-column."
        )
    return candidates[0]

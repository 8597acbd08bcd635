"""Which column of a table holds what. A guess is made only where there is one candidate."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from unstick.experiments.data.cells import as_text
from unstick.experiments.data.dataset import NoLabelsError
from unstick.experiments.data.wording import listed
from unstick.programs.errors import UnstickError, unknown
from unstick.programs.task import Columns, Task, fold

TEXT_NAMES = {"text", "message", "comment", "comment_text", "tweet", "post", "content", "body"}
TEXT_NAMES |= {"sentence", "review", "utterance"}
LABEL_NAMES = {"label", "labels", "gold", "class", "category", "target", "annotation"}
SAMPLED_ROWS = 1000
WORDS_OF_A_NAME = 2


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column of that name, whatever its case and spacing."""
    if name in table.columns:
        return name
    matches = [str(column) for column in table.columns if fold(str(column)) == fold(name)]
    if len(matches) != 1:
        raise unknown("column", name, map(str, table.columns))
    return matches[0]


def find_text_column(table: pd.DataFrame, named: str | None, has_header: bool = False) -> str:
    if named is not None:
        return find_column(table, named)
    found = _called(table, {"text"}) or _called(table, TEXT_NAMES)
    if found:
        return _only(found, "text")
    prose = [column for column in table.columns if _is_prose(table[column])]
    guess = _only(prose or _in_use(table), "text")
    if not has_header and _lacks_header(table, guess):
        raise UnstickError(
            f"The first row, with {guess[:60]!r}, may be data and not a header. Add a header row "
            "or, if that is one, name the column of texts with --text-column."
        )
    return guess


def find_columns(table: pd.DataFrame, named: Columns, task: Task | None) -> Columns:
    """Check the columns that are named, and fill in the others."""
    roles = {
        role: find_column(table, name)
        for role in ("text", "adjudicated", "id", "split", "group")
        if (name := getattr(named, role)) is not None
    }
    label = list(dict.fromkeys(find_column(table, name) for name in named.label))
    show = [find_column(table, name) for name in named.show]

    def free() -> pd.DataFrame:
        return table.drop(columns=[*roles.values(), *label, *show])

    for role in ("id", "split"):
        if role not in roles and len(found := _called(free(), {role})) == 1:
            roles[role] = found[0]
    if "text" not in roles:
        roles["text"] = find_text_column(free(), None, has_header=bool(roles or label))
    label = label or _find_label_columns(free(), task)
    if given_away := {*label, roles.get("adjudicated")} & {roles["text"], *show}:
        raise UnstickError(
            f"The column {listed(given_away)} holds the labels, so the model may not read it too."
        )
    return Columns(**roles, label=label, show=show)


def beside(table: pd.DataFrame, show: Sequence[str]) -> pd.Series:
    """The shown columns of each row as "name: value" lines. Blank cells have no line."""
    lines = pd.Series("", index=table.index, dtype="str")
    for name in show:
        values = as_text(table[find_column(table, name)]).str.replace("\r\n", "\n").str.strip()
        lines += (f"{name.strip()}: " + values + "\n").where(values != "", "")
    return lines.str.removesuffix("\n")


def _find_label_columns(table: pd.DataFrame, task: Task | None) -> list[str]:
    if task and task.multilabel:
        merged = [value for values in task.merge.values() for value in values]
        if one_each := _called(table, {fold(name) for name in [*task.names, *merged]}):
            return one_each
    if not _in_use(table):
        raise NoLabelsError("There is no column left to hold the label.")
    return [_only(_called(table, LABEL_NAMES) or _in_use(table), "label")]


def _called(table: pd.DataFrame, names: Collection[str]) -> list[str]:
    # The reader numbers a repeated name, as in `label.1`. That column is as much a candidate.
    return [
        column
        for column in table.columns
        if (name := fold(str(column))) in names or re.sub(r"\.\d+$", "", name) in names
    ]


def _in_use(table: pd.DataFrame) -> list[str]:
    # The reader gives this name to a saved index, and to the gap after a trailing separator.
    return [column for column in table.columns if not str(column).startswith("Unnamed: ")]


def _is_prose(column: pd.Series) -> bool:
    values = as_text(column.head(SAMPLED_ROWS)).str.strip()
    values = values[values != ""]
    has_words = values.str.contains(r"[^\d\s:.,/-] +[^\d\s]")
    return bool(len(values) and has_words.mean() > 0.5 and values.nunique() > len(values) / 2)


def _lacks_header(table: pd.DataFrame, text_column: str) -> bool:
    """Whether the names could pass for a row of the table."""
    if _called(table, LABEL_NAMES) or text_column.isdigit():
        return False
    head = {str(name): as_text(column) for name, column in table.head(SAMPLED_ROWS).items()}
    repeated = any(fold(name) in set(map(fold, cells)) for name, cells in head.items())
    # Beside other columns, a header may well be a survey's question.
    longest_name = WORDS_OF_A_NAME if len(head) == 1 else 3 * WORDS_OF_A_NAME
    return repeated or any(map(str.isdigit, head)) or len(text_column.split()) > longest_name


def _only(candidates: list[str], role: str) -> str:
    if not candidates:
        raise UnstickError(f"There is no column left to hold the {role}.")
    if len(candidates) > 1:
        raise UnstickError(
            f"Cannot tell which column holds the {role}: {listed(candidates)}. "
            f"Name it with --{role}-column."
        )
    return candidates[0]

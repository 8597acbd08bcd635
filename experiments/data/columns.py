"""Which column of a table holds what. Where two could be meant, the user is asked."""

import re
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from unstick.experiments.data.cells import as_text
from unstick.experiments.data.dataset import NoLabelsError
from unstick.experiments.data.wording import listed
from unstick.programs.errors import UnstickError, unknown
from unstick.programs.task import Task, fold

TEXT_NAMES = {"text", "message", "comment", "comment_text", "tweet", "post", "content", "body"}
TEXT_NAMES |= {"sentence", "review", "utterance"}
SURE_LABEL_NAMES = {"label", "labels", "gold"}
LABEL_NAMES = SURE_LABEL_NAMES | {"class", "category", "target", "annotation"}
HEADINGS = TEXT_NAMES | LABEL_NAMES | {"response", "answer", "question", "title", "headline"}
SAMPLED_ROWS, MANY_VALUES, LONGEST_HEADING = 1000, 20, 6
# Chinese, Japanese and Thai put no space between words.
WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,3}|[^\W\d_]\S*")
JSON_OR_TIME = re.compile(r"""[\[{]\s*["'{\[].*|.{0,24}\d:\d\d:\d\d.{0,16}""", re.DOTALL)


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column of that name, whatever its case and spacing."""
    matches = [str(column) for column in table.columns if fold(str(column)) == fold(name)]
    if name not in matches and len(matches) != 1:
        raise unknown("column", name, map(str, table.columns))
    return name if name in matches else matches[0]


def called(columns: Iterable[str], names: Collection[str]) -> list[str]:
    # The reader numbers a repeated name, as in `label.1`. That column is as much a candidate.
    return [column for column in columns if re.sub(r"\.\d+$", "", fold(column)) in names]


def is_column_name(cell: str, text_column: str | None = None) -> bool:
    """Whether a cell is the named column, or a usual heading such as `Tweets` or `full_text`."""
    word = fold(cell).rpartition("_")[2].removesuffix("s")
    return fold(cell) == fold(text_column or "text") or (
        " " not in cell.strip() and word in HEADINGS
    )


def text_candidates(table: pd.DataFrame) -> list[str]:
    """The columns with a usual name, and all that hold prose."""
    plain, usual = called(table, {"text"}), called(table, TEXT_NAMES)
    alike = [name for name in table if usual and re.split(r"[\W_]", fold(name))[-1] in TEXT_NAMES]
    return [
        name
        for name, column in table.head(SAMPLED_ROWS).items()
        if name in (plain or usual + alike)
        or (fold(name) not in LABEL_NAMES and _is_prose(column, 3 if plain else 2))
    ]


def find_text_column(table: pd.DataFrame, has_header: bool = True) -> str:
    name = _only(text_candidates(table) or _in_use(table), "text")
    if not has_header and _lacks_header(table, name):
        raise UnstickError(
            f"The first row, with {name[:60]!r}, may be data and not a header. If it is data, add "
            "--no-header. If the file has a header, name the column of texts with --text-column."
        )
    return name


def find_label_columns(table: pd.DataFrame, task: Task | None) -> list[str]:
    if task and task.multilabel:
        names = [*task.names, *(value for values in task.merge.values() for value in values)]
        if one_each := [name for name in table if fold(name) in map(fold, names)]:
            return one_each
    if not (others := _in_use(table)):
        raise NoLabelsError("No column is left to hold the label. Name one with --label-column.")
    usual = called(others, LABEL_NAMES)
    if usual and not called(usual, SURE_LABEL_NAMES):
        # A `target` or a `category` may as well be the topic, if another column has classes.
        cells = {name: as_text(table[name].head(SAMPLED_ROWS)) for name in others}
        usual = [n for n in others if n in usual or 1 < cells[n].nunique() < len(cells[n])]
    return [_only(usual or others, "label")]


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
    if is_column_name(text_column) or called(table, LABEL_NAMES) or text_column.isdigit():
        return False
    head = table.head(SAMPLED_ROWS)
    like_cells = any(n.isdigit() or fold(n) in map(fold, as_text(head[n])) for n in head)
    return like_cells or len(_in_use(table)) == 1 or len(text_column.split()) > LONGEST_HEADING


def _only(candidates: list[str], role: str) -> str:
    if len(candidates) != 1:
        raise UnstickError(
            f"Cannot tell which column holds the {role}: {listed(candidates) or 'none is left'}. "
            f"Name it with --{role}-column."
        )
    return candidates[0]

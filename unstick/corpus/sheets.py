"""Blind sheets for people to code: a random sample, or the rows most worth reviewing."""

from pathlib import Path

import numpy as np
import pandas as pd

from unstick.corpus.writers import writer_for
from unstick.data.cells import as_text, normalised
from unstick.data.columns import find_column
from unstick.data.corpus import Corpus
from unstick.errors import UnstickError
from unstick.folders import staged
from unstick.programs.predictions import PROBABILITY
from unstick.programs.program import Program

ROW, TEXT, LABEL, CHANCE, SPLIT = "row", "text", "label", "chance", "split"
ORDER = "draw_order"


def draw_sample(corpus: Corpus, size: int, group_column: str | None, seed: int) -> pd.DataFrame:
    """A blind random sample to code: `size` rows with a text, or that many from each group."""
    if size < 1:
        raise UnstickError(f"--size must be at least 1, and is {size}.")
    group = group_column and find_column(corpus.head, group_column)
    rng, kept, sizes = np.random.default_rng(seed), None, pd.Series(dtype=float)
    for chunk in corpus.chunks():
        rows = _blind(corpus, chunk).assign(
            _group=as_text(chunk[group]).str.strip() if group else "", _lot=rng.random(len(chunk))
        )
        rows = rows[rows[TEXT].str.strip() != ""]
        sizes = sizes.add(rows["_group"].value_counts(), fill_value=0)
        kept = pd.concat([kept, rows]).sort_values("_lot").groupby("_group").head(size)
    if kept is None or kept.empty:
        raise UnstickError("The file has no text to draw.")
    chance = np.minimum(1.0, size / kept["_group"].map(sizes))
    sheet = kept.assign(**{CHANCE: chance}).sample(frac=1, random_state=seed, ignore_index=True)
    return sheet.drop(columns=["_group", "_lot"]).assign(**{ORDER: sheet.index + 1})


def default_draw(rows: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The lots of these rows, and their places in a sheet, if `draw_sample` had the seed 0."""
    lots = pd.Series(np.random.default_rng(0).random(rows.max())[rows - 1], rows.index)
    return lots, pd.Series(
        range(len(rows)), lots.sort_values().sample(frac=1, random_state=0).index
    )


class ReviewSheet:
    """Uncertainty sampling: the distinct texts nearest to the Program's decision boundary.

    Call `add` with each labelled chunk, and then `write`.
    """

    def __init__(self, size: int, corpus: Corpus, program: Program) -> None:
        self._size, self._corpus, self._program = size, corpus, program
        self._kept: pd.DataFrame | None = None

    def add(self, chunk: pd.DataFrame, predictions: pd.DataFrame) -> None:
        if not self._size:
            return
        task, rule = self._program.task, self._program.rule
        gaps = rule.gaps(predictions[[PROBABILITY + name for name in task.labels]].to_numpy())
        # Its group keeps a row from training beside the test rows of that group.
        grouped = chunk.filter(items=[task.columns.group])
        # A text with no usable answer needs a person most.
        rows = _blind(self._corpus, chunk).assign(**grouped, _gap=np.nan_to_num(gaps, nan=-1.0))
        rows = pd.concat([self._kept, rows[predictions["status"] != "empty"]])
        rows = rows.sort_values("_gap", kind="stable")
        self._kept = rows[~normalised(rows[TEXT]).duplicated()].head(self._size)

    def write(self, path: Path) -> None:
        assert self._kept is not None
        # These rows are not random, and the split column says that they are for training only.
        sheet = self._kept.drop(columns="_gap").sample(frac=1, random_state=0)
        write_sheet(sheet.assign(**{SPLIT: "train"}), path)


def check_new(path: Path) -> Path:
    """The path, unless a file is there already."""
    if path.exists():
        raise UnstickError(
            f"{path} exists, and may hold someone's coding. Move it, or choose another name."
        )
    return path


def write_sheet(sheet: pd.DataFrame, path: Path) -> None:
    """Write a table to a new file, in the format that its suffix names."""
    write = writer_for(check_new(path))
    with staged(path) as draft:
        write([sheet], draft)


def _blind(corpus: Corpus, chunk: pd.DataFrame) -> pd.DataFrame:
    """Only what the Program sees too. Rows count from 1."""
    shown = {name: chunk[find_column(chunk, name)] for name in corpus.shown}
    return pd.DataFrame({ROW: chunk.index + 1, **shown, TEXT: corpus.texts(chunk), LABEL: ""})

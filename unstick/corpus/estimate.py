"""Each label's share of a labelled corpus, corrected by a random sample that people coded."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unstick.corpus.coding_order import check_coded_in_order
from unstick.corpus.prevalence import UNKNOWN, powered_share, weighted_share
from unstick.corpus.sheets import CHANCE, ORDER, ROW
from unstick.data.cells import as_text, normalised, number, per_value
from unstick.data.columns import find_column
from unstick.data.corpus import Corpus
from unstick.data.files import FileOrFrame
from unstick.data.formats.spreadsheet import restored
from unstick.data.labels.mapping import LabelMap, as_list
from unstick.data.splits.additions import read_sheet
from unstick.errors import UnstickError
from unstick.task import Task
from unstick.tracking.exports.export import TASK_FILE, fingerprint, read_stored

LEAST_LABELS = 30
OVERALL = "(all)"
# A spreadsheet may have changed a few texts. Beyond this share, it is another corpus's sample.
MOST_CHANGED = 0.1
# How far a spreadsheet's rounding of the chances may move their sum.
ROUNDING = 0.003


@dataclass
class _Tally:
    """A group's rows: by label, how many were predicted so, and how many fall in each cell."""

    rows: int = 0
    predicted: Any = 0
    cells: Any = 0

    def add(self, predicted: np.ndarray, said: np.ndarray) -> None:
        self.rows += len(said)
        self.predicted += predicted.sum(axis=0)
        self.cells += (said[:, :, None] == np.arange(UNKNOWN + 1)).sum(axis=0)


def estimate_shares(
    corpus: Corpus,
    sample: FileOrFrame,
    export: Path,
    group_column: str | None,
    prefix: str,
) -> pd.DataFrame:
    """Each label's share of an annotated corpus, corrected by a coded random sample.

    Every row that has a text counts, repeats too. The result has a row for each group and label.

    Args:
        corpus: The output of `annotate`.
        sample: A sheet from `draw_sample`, coded wholly or in the order of the draw.
        export: The folder of the Program that labelled the corpus.
        group_column: Also estimate within each of its values.
        prefix: The one that `annotate` put before its columns' names.
    """
    trained_on = set(read_stored(export).training)
    task = Task.read(export / TASK_FILE)
    drawn = _drawn(sample, task)
    overall, groups, found, sampled = _Tally(), defaultdict[str, _Tally](_Tally), [], []
    for chunk in corpus.chunks():
        chunk = chunk[corpus.texts(chunk).str.strip() != ""]
        texts = corpus.texts(chunk).map(restored)
        predicted, answered = _predicted(chunk, task, prefix)
        out_of_sample = answered & np.array(
            [fingerprint(text) not in trained_on for text in texts], dtype=bool
        )
        said = np.where(out_of_sample[:, None], predicted, UNKNOWN)
        overall.add(predicted, said)
        rows = pd.DataFrame({"found": texts, "said": list(said), "group": ""}, chunk.index)
        if group_column:
            rows["group"] = as_text(chunk[find_column(chunk, group_column)]).str.strip()
            for name, at in rows.groupby("group").indices.items():
                groups[name].add(predicted[at], said[at])
        found.append(rows[rows.index.isin(drawn.index)])
        sampled.append(chunk[chunk.index.isin(drawn.index)])

    sheet = drawn[["text", "gold", "weight"]].join(pd.concat(found))
    same = (normalised(sheet["text"]) == normalised(as_text(sheet["found"])))[sheet["gold"].notna()]
    if sheet["found"].isna().any() or same.mean() < 1 - MOST_CHANGED:
        raise UnstickError(
            "The sample was not drawn from this corpus, or the corpus's rows have moved."
        )
    sheet = sheet[sheet["gold"].notna()]
    if not np.isclose(stands_for := sheet["weight"].sum(), overall.rows, rtol=ROUNDING):
        raise UnstickError(
            f"The coded rows stand for {stands_for:,.0f} rows, and the corpus has "
            f"{overall.rows:,}. Rows were deleted from the sheet, a group is not coded at all, or "
            "the corpus has changed."
        )
    check_coded_in_order(drawn, pd.concat(sampled).loc[drawn.index], task.multilabel)
    tables = [_shares(OVERALL, overall, sheet, task)]
    tables += [
        _shares(name, groups[name], sheet[sheet["group"] == name], task) for name in sorted(groups)
    ]
    return pd.concat(tables, ignore_index=True)


def _drawn(sample: FileOrFrame, task: Task) -> pd.DataFrame:
    """The sheet by position in the corpus. `weight` is how many rows a coded one stands for."""
    sheet = read_sheet(sample, task)
    if CHANCE not in sheet or ROW not in sheet:
        raise UnstickError(
            f"The sample has no `{ROW}` and `{CHANCE}` columns, so it is not a random one. Draw it "
            "with `unstick sample`. A review sheet is for training only."
        )
    numbers = {
        name: as_text(sheet[name]).str.strip().str.lower().map(number).astype(float)
        for name in (ROW, CHANCE, ORDER)
        if name in sheet
    }
    for name, values in numbers.items():
        whole = values.between(0, 1, "right").all() if name == CHANCE else values.is_unique
        if values.isna().any() or not whole:
            raise UnstickError(f"The sample's `{name}` column has been changed.")
    rows, chance = numbers[ROW], numbers[CHANCE]
    coded = sheet["gold"].notna()
    if coded.sum() < LEAST_LABELS:
        raise UnstickError(
            f"The sample has {coded.sum()} coded rows. An estimate needs {LEAST_LABELS}."
        )
    weights = 1 / (chance * coded.groupby(chance).transform("mean"))
    return sheet.assign(**numbers, weight=weights).set_axis(rows.astype(int).to_numpy() - 1)


def _predicted(chunk: pd.DataFrame, task: Task, prefix: str) -> tuple[np.ndarray, np.ndarray]:
    """The predictions as a row of flags for each text, and which texts were answered."""
    cells = as_text(chunk[find_column(chunk, f"{prefix}prediction")]).map(restored).astype("str")
    # Predictions are the labels' own names, whatever raw values the Task maps onto them.
    label_map = LabelMap(Task(labels=task.labels, multilabel=task.multilabel))
    if task.multilabel:
        cells = per_value(
            cells, lambda cell: cell if as_list(cell) is not None else repr(cell.split("; "))
        )
    answered = as_text(chunk[find_column(chunk, f"{prefix}status")]) == "ok"
    return task.encode(label_map.read(cells.to_frame())), answered.to_numpy(bool)


def _shares(group: str, tally: _Tally, sheet: pd.DataFrame, task: Task) -> pd.DataFrame:
    rows = []
    truth, weights = task.encode(sheet["gold"]), sheet["weight"].to_numpy(float)
    for at, label in enumerate(task.names):
        row = {"group": group, "label": label, "rows": tally.rows, "coded": len(sheet)}
        naive = {"naive": tally.predicted[at] / tally.rows}
        if len(sheet) < LEAST_LABELS:
            rows.append(row | naive | {"note": f"refused: fewer than {LEAST_LABELS} coded rows"})
            continue
        said = np.stack(sheet["said"].tolist())[:, at]
        powered = powered_share(truth[:, at], said, weights, tally.cells[at])
        human = weighted_share(truth[:, at], weights)
        seen = (said == UNKNOWN).sum()
        note = f"{seen} coded rows have no out-of-sample prediction" if seen else ""
        rows.append(
            row | powered.columns("share") | naive | human.columns("human") | {"note": note}
        )
    return pd.DataFrame(rows)

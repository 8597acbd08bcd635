"""Choosing labelled rows to show a Model."""

import warnings

import dspy
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from unstick.programs.counts import Flags
from unstick.programs.errors import UnstickError
from unstick.programs.task import Task

# A longer example crowds the window, and is paid for again with every item.
LONG = 200
FEWEST, MOST = 4, 8


def example_count(task: Task) -> int:
    """Two for each of two labels; with more labels, one for each, up to eight."""
    return int(np.clip(len(task.labels), FEWEST, MOST))


def strata(gold: Flags) -> NDArray[np.intp]:
    """Each row's rarest label, or -1 where it has none."""
    rarest = np.where(gold, gold.sum(axis=0), np.inf).argmin(axis=1)
    return np.where(gold.any(axis=1), rarest, -1)


def fold_numbers(rows: pd.DataFrame, task: Task, count: int, seed: int) -> NDArray[np.intp]:
    """Stratified folds that keep the rows' groups whole."""
    kinds = strata(task.encode(rows["gold"]))
    groups = rows["group"] if "group" in rows else rows["text"]
    count = min(count, groups.nunique(), np.bincount(kinds + 1).max())
    if count < 2:
        raise UnstickError(f"{len(rows)} training rows are too few to hold some out.")
    numbers = np.zeros(len(rows), dtype=np.intp)
    # It warns of a label with fewer rows than folds, which does no harm here.
    with warnings.catch_warnings(action="ignore"):
        folds = StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(
            rows, kinds, groups
        )
        for number, (_, held) in enumerate(folds):
            numbers[held] = number
    return numbers


def in_turn(rows: pd.DataFrame, task: Task, long_last: bool = True) -> pd.DataFrame:
    """The rows reordered so that the labels take turns, and any first few cover them.

    Within a label the order stays, except that long texts may go last.
    """
    keys = pd.DataFrame({"label": strata(task.encode(rows["gold"]))})
    keys["long"] = ((rows["text"] + rows["beside"]).str.len() > LONG).to_numpy() & long_last
    turn = keys.sort_values("long", kind="stable").groupby("label").cumcount().sort_index()
    return rows.iloc[np.argsort(turn.to_numpy(), kind="stable")]


def as_examples(rows: pd.DataFrame) -> list[dspy.Example]:
    return [
        dspy.Example(text=text, beside=beside, label=gold).with_inputs("text", "beside")
        for text, beside, gold in zip(rows["text"], rows["beside"], rows["gold"], strict=True)
    ]


def as_rows(examples: list[dspy.Example]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "text": [example["text"] for example in examples],
            "beside": [example.get("beside", "") for example in examples],
            "gold": [example.get("label") for example in examples],
        }
    )


def draw_examples(rows: pd.DataFrame, task: Task, seed: int) -> list[dspy.Example]:
    return as_examples(in_turn(rows.sample(frac=1, random_state=seed), task)[: example_count(task)])

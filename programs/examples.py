"""Choosing labelled rows to show a Model."""

import dspy
import numpy as np
import pandas as pd

from unstick.programs.task import Task

# A longer example crowds the window, and is paid for again with every item.
LONG = 200
FEWEST, MOST = 4, 8


def example_count(task: Task) -> int:
    """Two for each of two labels; with more labels, one for each, up to eight."""
    return int(np.clip(len(task.labels), FEWEST, MOST))


def in_turn(rows: pd.DataFrame, task: Task, long_last: bool = True) -> pd.DataFrame:
    """The rows reordered so that the labels take turns, and any first few cover them.

    Within a label the order stays, except that long texts may go last.
    """
    gold = task.encode(rows["gold"])
    rarest = np.where(gold, gold.sum(axis=0), np.inf).argmin(axis=1)
    keys = pd.DataFrame({"label": np.where(gold.any(axis=1), rarest, -1)})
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

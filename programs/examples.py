"""Choosing labelled rows to show a Model."""

import dspy
import numpy as np
import pandas as pd

from unstick.data.splits.sampling import strata
from unstick.task import Task

# A longer example crowds the window, and is paid for again with every item.
LONG = 200
FEWEST, MOST = 4, 8
#: What `many-shot` shows, and the most that `race` may.
MANY_EXAMPLES = 48


def example_count(task: Task) -> int:
    """Two for each of two labels; with more labels, one for each, up to eight."""
    return int(np.clip(len(task.labels), FEWEST, MOST))


def interleaved(rows: pd.DataFrame, task: Task, long_last: bool = True) -> pd.DataFrame:
    """The rows reordered so that the labels take turns, and any first few cover them.

    Within a label the order stays, except that long texts may go last.
    """
    keys = pd.DataFrame({"label": strata(rows, task)})
    keys["long"] = ((rows["text"] + rows["beside"]).str.len() > LONG).to_numpy() & long_last
    turn = keys.sort_values("long", kind="stable").groupby("label").cumcount().sort_index()
    return rows.iloc[np.argsort(turn.to_numpy(), kind="stable")]


def as_examples(rows: pd.DataFrame) -> list[dspy.Example]:
    return [
        dspy.Example(text=text, beside=beside, label=gold).with_inputs("text", "beside")
        for text, beside, gold in zip(rows["text"], rows["beside"], rows["gold"], strict=True)
    ]


def draw_examples(rows: pd.DataFrame, task: Task, seed: int, count: int) -> list[dspy.Example]:
    return as_examples(interleaved(rows.sample(frac=1, random_state=seed), task)[:count])

"""The key of a row of the results, and finding that row's part of a table."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from unstick.evaluation.standing import Standing

REFERENCE = "zero-shot"
THRESHOLD = "+threshold"
#: The name and the kind of the row that stands for guessing. It has no Program.
MAJORITY, BASELINE = "majority-class", "baseline"
#: The columns in which every table shows a Key.
KEY = ["dataset", "model", "condition"]


class Key(NamedTuple):
    """A Condition on a Model and a Dataset, as it answers or with a fitted threshold."""

    dataset: str
    model: str
    condition: str
    threshold: bool = False

    @classmethod
    def of(cls, row: Any) -> Self:
        """The Key of a row of the results."""
        base = row["base_condition"]
        return cls(row["dataset"], row["model"], base, row["condition"] != base)

    @property
    def name(self) -> str:
        return self.condition + THRESHOLD * self.threshold

    @property
    def columns(self) -> dict[str, str]:
        return {"dataset": self.dataset, "model": self.model, "condition": self.name}

    def sibling(self, condition: str, threshold: bool = False) -> Self:
        """Another Condition on the same Model and Dataset."""
        return self._replace(condition=condition, threshold=threshold)


def unthresholded(results: pd.DataFrame) -> pd.DataFrame:
    """One row for each Condition: the one to which no threshold was added."""
    return results[results["condition"] == results["base_condition"]]


def informative(results: pd.DataFrame) -> pd.DataFrame:
    """The rows that beat guessing. Only they count as rescuers, or as rivals."""
    return results[results["standing"] == Standing.INFORMATIVE]


def on_winners_model(results: pd.DataFrame) -> pd.DataFrame:
    return results[results["model"] == results["model"][results["winner"]].iloc[0]]


def rows_of(table: pd.DataFrame, key: Any, condition: str | None = None) -> pd.DataFrame:
    """The part of a table that belongs to a Key, or to a row of the results.

    With `condition`, the part of that Condition on the same Model and Dataset.
    """
    key = key.columns if isinstance(key, Key) else key
    wanted = [key["dataset"], key["model"], key["condition"] if condition is None else condition]
    matches = [table[name].array == value for name, value in zip(KEY, wanted, strict=True)]
    own = table[np.all(matches, axis=0)].reset_index(drop=True)
    if "prediction" in own and table["dataset"].nunique() > 1:
        # The columns of the other Datasets' labels and coders are empty in all of this one's rows.
        theirs = table.filter(regex="^(p|coder):")[table["dataset"] == key["dataset"]].isna().all()
        own = own.drop(columns=theirs.index[theirs])
    return own


def with_zero_shot(
    results: pd.DataFrame, predictions: pd.DataFrame
) -> Iterator[tuple[Key, pd.DataFrame, pd.DataFrame]]:
    """For each row of the results: its Key, its Predictions, and those of its zero-shot."""
    for key in map(Key.of, results.to_dict("records")):
        yield key, rows_of(predictions, key), rows_of(predictions, key, REFERENCE)

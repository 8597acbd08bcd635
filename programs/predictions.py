"""Predictions: one table, with a row for each item.

Its columns are `prediction`, `confidence`, `status`, `shortened`, and `p:<label>` for each label.
Once `id`, `gold` and `group` stand beside them, every measure is a function of that table.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.objectives import Flags, Floats, tally
from unstick.task import encode

PROBABILITY = "p:"


@dataclass(frozen=True)
class Scores:
    """Label probabilities before any decision. A row whose status is not "ok" holds NaN."""

    probabilities: Floats
    status: NDArray[np.object_]
    shortened: Flags
    #: Log-odds that move a decision, and are no part of the probabilities.
    nudges: Floats

    @classmethod
    def blank(cls, items: int, labels: int) -> Scores:
        scores = cls.of(np.full((items, labels), np.nan))
        scores.status[:] = "empty"
        return scores

    @classmethod
    def of(cls, probabilities: Floats) -> Scores:
        """Scores from something that reads all of a text, and fails only by giving NaN."""
        status = np.where(np.isfinite(probabilities).all(axis=1), "ok", "failed").astype(object)
        shortened = np.zeros(len(status), dtype=bool)
        return cls(probabilities, status, shortened, np.zeros(probabilities.shape))

    def __getitem__(self, rows: Flags) -> Scores:
        return Scores(*(part[rows] for part in vars(self).values()))

    def place(self, rows: Flags, scores: Scores) -> None:
        self.probabilities[rows] = scores.probabilities
        self.status[rows] = scores.status
        self.shortened[rows] = scores.shortened
        self.nudges[rows] = scores.nudges

    def mark_unreadable(self, lost: Flags) -> None:
        self.status[lost], self.probabilities[lost] = "unreadable", np.nan

    @property
    def valid(self) -> Flags:
        return np.asarray(self.status == "ok")


def right_decisions(gold: Flags, chosen: Flags, multilabel: bool) -> Flags:
    """A column for each decision about an item: one, or one a label where several may apply."""
    same = gold == chosen
    return np.asarray(same if multilabel else same.all(axis=1, keepdims=True))


class Changes(NamedTuple):
    """What became of each of a reference's decisions."""

    rescued: Flags
    corrupted: Flags
    stuck: Flags
    kept: Flags


class Outcome:
    """Predictions with gold labels, as the arrays that measures work on."""

    def __init__(self, predictions: pd.DataFrame) -> None:
        self.table = predictions
        columns = [name for name in predictions if name.startswith(PROBABILITY)]
        self.labels = [name.removeprefix(PROBABILITY) for name in columns]
        self.multilabel = not isinstance(predictions["gold"].iloc[0], str)
        self.gold = encode(predictions["gold"], self.labels)
        self.chosen = encode(predictions["prediction"], self.labels)
        self.valid: Flags = (predictions["status"] == "ok").to_numpy()
        self.probabilities: Floats = predictions[columns].to_numpy(float)

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """A number for each item's group. Without groups, each item is its own."""
        if "group" not in self.table:
            return np.arange(len(self.table))
        return np.asarray(pd.factorize(self.table["group"])[0])

    @cached_property
    def right(self) -> Flags:
        return self.right_if(self.chosen)

    def changes_from(self, reference: Outcome) -> Changes:
        now, before = self.right, reference.right
        return Changes(now & ~before, ~now & before, ~now & ~before, now & before)

    def right_if(self, chosen: Flags) -> Flags:
        return right_decisions(self.gold, chosen, self.multilabel) & self.valid[:, None]

    @cached_property
    def tallies(self) -> Floats:
        """What each group adds to the Counts."""
        return self.by_group(tally(self.gold, self.chosen, self.valid))

    def by_group(self, values: Floats | Flags) -> Floats:
        sums = np.zeros((self.groups.max() + 1, *values.shape[1:]))
        np.add.at(sums, self.groups, values.astype(float))
        return sums

    def total(self, decisions: Floats | Flags) -> Floats:
        """For each group, the sum over its items and their decisions."""
        return np.asarray(self.by_group(decisions).sum(axis=1))

"""Choosing among Conditions, on validation rows only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from unstick.evaluation.keys import KEY, rows_of
from unstick.programs.predictions import Outcome

SIMPLEST_FIRST = ["hand-written", "optimized", "trained"]
PROMPTS = SIMPLEST_FIRST[:2]
MODEL_FREE = "supervised"

type Row = Mapping[str, Any]


def ranked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The rows that may win, simplest first, so that the first of equal scores is the simpler."""
    rows = tables["results"].merge(tables["prompts"], on=KEY)
    rows = rows[rows["kind"].isin(SIMPLEST_FIRST)].assign(
        rank=lambda rows: rows["kind"].map(SIMPLEST_FIRST.index),
        size=lambda rows: rows["prompt"].str.len(),
    )
    return rows.sort_values(["rank", "fitted", "size"], kind="stable", ignore_index=True)


def best(rows: pd.DataFrame, score: str = "validation") -> pd.Series:
    """The row with the highest score, and the first of those that tie."""
    return rows.loc[rows[score].round(9).idxmax()]


def uses_no_model(row: Row) -> bool:
    """Whether the row is the supervised baseline's. `compare` may have put an id after its name."""
    return bool(row["kind"] == "trained" and row["condition"].split()[0] == MODEL_FREE)


@dataclass(frozen=True)
class Choice:
    """A row of the results for each fold, and their pooled test predictions."""

    rows: Sequence[Row]
    outcome: Outcome

    @classmethod
    def of(cls, rows: Sequence[Row], predictions: pd.DataFrame) -> Self:
        parts = [
            rows_of(predictions[predictions["fold"] == fold], row) for fold, row in enumerate(rows)
        ]
        return cls(rows, Outcome(pd.concat(parts, ignore_index=True)))

    @classmethod
    def best_of(
        cls, rows: pd.DataFrame, validation: pd.DataFrame, predictions: pd.DataFrame
    ) -> Self:
        """Each fold's best row, so that the pooled predictions measure the choosing too."""
        scored = rows[[*KEY, "base_condition", "kind", "fitted"]].merge(validation, on=KEY)
        return cls.of([dict(best(own, "score")) for _, own in scored.groupby("fold")], predictions)

    @property
    def name(self) -> str:
        names = list(dict.fromkeys(row["condition"] for row in self.rows))
        return names[0] if len(names) == 1 else f"each fold's best ({', '.join(names)})"

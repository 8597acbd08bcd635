"""Further tables about a comparison: by Model, by label and across seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unstick.programs.counts import Counts, f1_by_label, ratio
from unstick.programs.predictions import Outcome
from unstick.programs.uncertainty import share
from unstick.tracking.findings import KEY, REFERENCE, informative, rows_of

SPREAD_OF = ["accuracy", "macro_f1", "rescue", "corruption"]
# The Conditions over which Casanova et al. pool their rescue rate.
POOLED = (
    "definition",
    "few-shot",
    "few-shot-definition",
    "bootstrap",
    "mipro",
    "mipro-no-definition",
)


def rates(predictions: list[pd.DataFrame], reference: pd.DataFrame) -> dict[str, float]:
    """Rescue and corruption, pooled over Conditions. An item's answers count as one group."""
    before = Outcome(reference)
    right = np.sum([Outcome(own).right for own in predictions], axis=0, dtype=float)

    count = len(predictions)
    rescue = share(before.total(right * ~before.right), before.total(~before.right) * count)
    corruption = share(
        before.total((count - right) * before.right), before.total(before.right) * count
    )
    errors = {"reference_errors": int((~before.right).sum())}
    return errors | rescue.columns("rescue") | corruption.columns("corruption")


def by_model(
    results: pd.DataFrame, predictions: pd.DataFrame, conditions: Sequence[str] = POOLED
) -> pd.DataFrame:
    """The first paper's table: prompts alone, as they answer, if they beat guessing."""
    rows, results = [], informative(results)
    for _, pooled in results[results["condition"].isin(conditions)].groupby(KEY[:2], sort=False):
        keys = pooled[KEY].to_dict("records")
        reference = rows_of(predictions, keys[0] | {"condition": REFERENCE})
        rows.append(
            keys[0]
            | {"condition": ", ".join(pooled["condition"])}
            | rates([rows_of(predictions, key) for key in keys], reference)
        )
    return pd.DataFrame(rows).rename(columns={"condition": "conditions"})


def by_confidence(predictions: list[pd.DataFrame], reference: pd.DataFrame) -> pd.DataFrame:
    """Pooled rescue in each tenth of zero-shot's confidence. `confidence` is the bin's middle."""
    middles = (np.minimum(reference["confidence"] * 10 // 1, 9) + 0.5) / 10
    rows = [
        {"confidence": middle} | rates([own.loc[items.index] for own in predictions], items)
        for middle, items in reference.groupby(middles)
    ]
    table = pd.DataFrame(rows or {"confidence": [], "reference_errors": [], "rescue": []})
    return table.query("reference_errors > 0").filter(regex="confidence|errors|rescue")


def by_label(predictions: pd.DataFrame, winner: pd.Series) -> pd.DataFrame:
    tables = []
    for condition in dict.fromkeys([REFERENCE, winner["condition"]]):
        outcome = Outcome(rows_of(predictions, dict(winner) | {"condition": condition}))
        counts = Counts.of(outcome.tallies.sum(axis=0), outcome.multilabel)
        figures = {
            "n": counts.actual.astype(int),
            "precision": ratio(counts.hits, counts.predicted),
            "recall": ratio(counts.hits, counts.actual),
            "f1": f1_by_label(counts),
        }
        tables.append(pd.DataFrame({"condition": condition, "label": outcome.labels, **figures}))
    return pd.concat(tables, ignore_index=True)


def with_spread(results: pd.DataFrame, repeats: pd.DataFrame) -> pd.DataFrame:
    """Add each figure's mean and standard deviation over the seeds."""
    spread = repeats.groupby(KEY)[SPREAD_OF].agg(["mean", "std"])
    spread.columns = [f"{name}_{'sd' if kind == 'std' else kind}" for name, kind in spread.columns]
    return results.merge(spread.reset_index(), on=KEY, how="left")

"""Results broken down by Model, confidence, label and seed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from unstick.evaluation.keys import KEY, REFERENCE, informative, rows_of, with_zero_shot
from unstick.evaluation.uncertainty import share
from unstick.objectives import Counts, Floats, f1_by_label, ratio
from unstick.programs.predictions import Outcome

SPREAD_OF = ["accuracy", "macro_f1", "rescue", "corruption"]
# Casanova et al.'s hand-written prompts, and all those over which they pool their rescue rate.
HAND_WRITTEN = ("definition", "few-shot", "few-shot-definition")
POOLED = (*HAND_WRITTEN, "bootstrap", "mipro", "mipro-no-definition")


def rates(predictions: Sequence[pd.DataFrame], reference: pd.DataFrame) -> dict[str, float]:
    """Rescue and corruption, pooled over Conditions. An item's answers count as one group."""
    before = Outcome(reference)
    changes = np.sum([_changes_by_group(Outcome(own), before) for own in predictions], axis=0)
    return {"reference_errors": int((~before.right).sum())} | _rates(changes)


def pooled_rates(results: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, float]:
    """Rescue and corruption, pooled over rows of the results of any Models and Datasets.

    `errors` counts a zero-shot error once for each Condition that could have rescued it.
    """
    by_dataset = defaultdict(list)
    for key, own, zero in with_zero_shot(results, predictions):
        by_dataset[key.dataset].append(_changes_by_group(Outcome(own), Outcome(zero)))
    changes = np.hstack([np.sum(own, axis=0) for own in by_dataset.values()])
    rescued, _, stuck, _ = changes.sum(axis=1)
    return {"errors": int(rescued + stuck)} | _rates(changes)


def _changes_by_group(now: Outcome, before: Outcome) -> Floats:
    return np.array([before.total(decisions) for decisions in now.changes_from(before)])


def _rates(changes: Floats) -> dict[str, float]:
    rescued, corrupted, stuck, kept = changes
    figures = share(rescued, rescued + stuck).columns("rescue")
    return figures | share(corrupted, corrupted + kept).columns("corruption")


def by_model(
    results: pd.DataFrame, predictions: pd.DataFrame, conditions: Sequence[str] = POOLED
) -> pd.DataFrame:
    """Pooled rescue and corruption for each Model, over those prompts that beat guessing."""
    rows, results = [], informative(results)
    for _, pooled in results[results["condition"].isin(conditions)].groupby(KEY[:2], sort=False):
        keys, own, zero = zip(*with_zero_shot(pooled, predictions), strict=True)
        rows.append(keys[0].sibling(", ".join(pooled["condition"])).columns | rates(own, zero[0]))
    return pd.DataFrame(rows).rename(columns={"condition": "conditions"})


def by_confidence(predictions: Sequence[pd.DataFrame], reference: pd.DataFrame) -> pd.DataFrame:
    """Pooled rescue in each tenth of zero-shot's confidence. `confidence` is the bin's middle."""
    middles = (np.minimum(reference["confidence"] * 10 // 1, 9) + 0.5) / 10
    rows = [
        {"confidence": middle} | rates([own.loc[items.index] for own in predictions], items)
        for middle, items in reference.groupby(middles)
    ]
    table = pd.DataFrame(rows or {"confidence": [], "reference_errors": [], "rescue": []})
    return table.query("reference_errors > 0").filter(regex="confidence|errors|rescue")


def by_label(predictions: pd.DataFrame, winner: pd.Series) -> pd.DataFrame:
    """Precision, recall and F1 of each label, for zero-shot and the winner."""
    tables = []
    for condition in dict.fromkeys([REFERENCE, winner["condition"]]):
        outcome = Outcome(rows_of(predictions, winner, condition))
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

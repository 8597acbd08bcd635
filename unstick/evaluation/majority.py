"""The majority class: a baseline that gives every item the training rows' commonest label."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unstick.evaluation.keys import BASELINE, KEY, MAJORITY
from unstick.programs.predictions import PROBABILITY
from unstick.programs.rule import Rule
from unstick.task import Task


def majority_predictions(
    reference: pd.DataFrame, task: Task, training_labels: Sequence[pd.Series]
) -> pd.DataFrame:
    """Its Predictions for the items of `reference`, from each fold's training labels.

    With several labels to a text, it gives those that more than half of the rows have.
    """
    shares = np.array([task.encode(gold).mean(axis=0) for gold in training_labels])
    shares = shares[reference["fold"]]
    chosen = Rule(task.multilabel).choose(shares)
    right = np.where(chosen, shares, 1 - shares)
    predictions = reference.assign(
        condition=MAJORITY,
        prediction=task.decode(chosen),
        confidence=right.mean(axis=1) if task.multilabel else shares.max(axis=1),
        status="ok",
        shortened=False,
    )
    predictions[[PROBABILITY + name for name in task.names]] = shares
    return predictions


def majority_row(predictions: pd.DataFrame) -> dict[str, object]:
    """Its row of the results, before the measures. It asks no Model, and costs nothing."""
    counts = ("model_calls", "search_calls", "search_tokens", "candidates")
    return (
        dict(predictions[KEY].iloc[0])
        | {"base_condition": MAJORITY, "kind": BASELINE, "fitted": False}
        | dict.fromkeys(counts, 0)
        | dict.fromkeys(("seconds", "tokens_per_item", "cost", "cost_per_1000"), 0.0)
        | {"confidence_from": "label shares", "proposer": "", "notes": ""}
    )

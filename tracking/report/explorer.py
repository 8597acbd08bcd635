"""The items behind the figures, packed small enough for a page to hold them all."""

from typing import Any

import numpy as np
import pandas as pd

from unstick.programs.predictions import Outcome
from unstick.tracking.findings import REFERENCE, rows_of
from unstick.tracking.spreadsheet import flattened

# Flags, since a text with several labels can be rescued on one and corrupted on another.
RESCUED, CORRUPTED, STUCK, KEPT = 1, 2, 4, 8
MOST_CHARACTERS = 2000


def explorer_data(results: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, Any]:
    """Texts stand once for each Dataset. Answers are positions in one list of distinct answers."""
    answers: dict[str, int] = {}
    datasets: dict[str, Any] = {}
    conditions = []

    def numbered(labels: pd.Series) -> list[int]:
        return [
            answers.setdefault(str(flattened(label)) or "(none)", len(answers)) for label in labels
        ]

    keys = results.to_dict("records")
    for key in keys:
        own, zero = rows_of(predictions, key), rows_of(predictions, key | {"condition": REFERENCE})
        now, before = Outcome(own), Outcome(zero)
        if key["dataset"] not in datasets:
            datasets[key["dataset"]] = {
                "texts": list(own["text"].str.slice(0, MOST_CHARACTERS)),
                "gold": numbered(own["gold"]),
                "labels": now.labels,
                "several": now.multilabel,
            }
        fates = {
            RESCUED: (now.right & ~before.right).any(axis=1),
            CORRUPTED: (~now.right & before.right).any(axis=1),
            STUCK: (~now.right & ~before.right).any(axis=1),
            KEPT: (now.right & before.right).all(axis=1),
        }
        reference = (at for at, other in enumerate(keys) if _is_reference(other, key))
        conditions.append(
            {
                "dataset": key["dataset"],
                "reference": next(reference),
                "answers": numbered(own["prediction"].where(now.valid, "(" + own["status"] + ")")),
                "confidence": (100 * own["confidence"].fillna(0)).round().astype(int).tolist(),
                "fates": np.sum([flag * rows for flag, rows in fates.items()], axis=0).tolist(),
            }
        )
    return {"answers": list(answers), "datasets": datasets, "conditions": conditions}


def _is_reference(other: dict[str, Any], key: dict[str, Any]) -> bool:
    return (other["dataset"], other["model"], other["condition"]) == (
        key["dataset"],
        key["model"],
        REFERENCE,
    )

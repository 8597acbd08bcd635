"""The data of the report's item explorer, packed small enough for a page to hold every item."""

from typing import Any

import pandas as pd

from unstick.data.formats.spreadsheet import flattened
from unstick.evaluation.keys import REFERENCE, Key, with_zero_shot
from unstick.programs.predictions import Outcome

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

    keys = list(map(Key.of, results.to_dict("records")))
    for key, own, zero in with_zero_shot(results, predictions):
        now, before = Outcome(own), Outcome(zero)
        if key.dataset not in datasets:
            datasets[key.dataset] = {
                "texts": list(own["text"].str.slice(0, MOST_CHARACTERS)),
                "gold": numbered(own["gold"]),
                "labels": now.labels,
                "several": now.multilabel,
            }
        rescued, corrupted, stuck, kept = now.changes_from(before)
        fates = RESCUED * rescued.any(1) + CORRUPTED * corrupted.any(1) + STUCK * stuck.any(1)
        conditions.append(
            {
                "dataset": key.dataset,
                "reference": keys.index(key.sibling(REFERENCE)),
                "answers": numbered(own["prediction"].where(now.valid, "(" + own["status"] + ")")),
                "confidence": (100 * own["confidence"].fillna(0)).round().astype(int).tolist(),
                "fates": (fates + KEPT * kept.all(1)).tolist(),
            }
        )
    return {"answers": list(answers), "datasets": datasets, "conditions": conditions}

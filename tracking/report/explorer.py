"""The data of the report's explorer, packed small enough for a page to hold every item."""

from typing import Any

import numpy as np
import pandas as pd

from unstick.data.formats.spreadsheet import flattened
from unstick.evaluation.keys import BASELINE, REFERENCE, Key, with_zero_shot
from unstick.evaluation.standing import Standing
from unstick.programs.predictions import Outcome

MOST_CHARACTERS = 2000


def explorer_data(
    results: pd.DataFrame, predictions: pd.DataFrame, items: pd.DataFrame | None
) -> dict[str, Any]:
    """Texts stand once for each Dataset. Answers are positions in one list of distinct answers.

    A decision is numbered by its item, and within that by its label where several may apply.
    """
    answers: dict[str, int] = {}
    datasets: dict[str, Any] = {}
    conditions: list[dict[str, Any]] = []
    unfixed: dict[int, set[int]] = {}

    def numbered(labels: pd.Series) -> list[int]:
        return [
            answers.setdefault(str(flattened(label)) or "(none)", len(answers)) for label in labels
        ]

    rows = results.to_dict("records")
    keys = list(map(Key.of, rows))
    for row, (key, own, zero) in zip(rows, with_zero_shot(results, predictions), strict=True):
        now, reference = Outcome(own), keys.index(key.sibling(REFERENCE))
        if key.dataset not in datasets:
            datasets[key.dataset] = _dataset(now, items) | {"gold": numbered(own["gold"])}
        changes = now.changes_from(Outcome(zero))._asdict()
        fates = {fate: np.flatnonzero(changes[fate]).tolist() for fate in changes if fate != "kept"}
        unfixed.setdefault(reference, {*fates["rescued"], *fates["stuck"]})
        # A guess is right about some errors by luck, which fixes nothing.
        if row["kind"] != BASELINE and row["standing"] == Standing.INFORMATIVE:
            unfixed[reference] -= set(fates["rescued"])
        said = own["prediction"].where(now.valid, "(" + own["status"] + ")")
        confidence = (100 * own["confidence"].fillna(0)).round().astype(int).tolist()
        about = {name: row[name] for name in ("name", "dataset", "colour")} | {
            "reference": reference
        }
        conditions.append(about | fates | {"answers": numbered(said), "confidence": confidence})
    for reference, decisions in unfixed.items():
        conditions[reference]["unfixed"] = sorted(decisions)
    return {"answers": list(answers), "datasets": datasets, "conditions": conditions}


def _dataset(outcome: Outcome, items: pd.DataFrame | None) -> dict[str, Any]:
    table = outcome.table
    own = table[["dataset", "id"]]
    if items is not None:
        own = own.merge(items, how="left").dropna(axis=1, how="all").fillna("")
    columns = own.filter(regex="^column:").rename(columns=lambda name: name.partition(":")[2])
    return {
        "ids": list(table["id"]),
        "texts": list(table["text"].str.slice(0, MOST_CHARACTERS)),
        "beside": [lines[:MOST_CHARACTERS] for lines in own.get("beside", ())],
        "columns": [[name, list(values)] for name, values in columns.items()],
        "labels": outcome.labels,
        "several": outcome.multilabel,
        "applies": np.flatnonzero(outcome.gold).tolist() if outcome.multilabel else [],
    }

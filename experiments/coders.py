"""The tables of a comparison whose labels came from several coders."""

import pandas as pd

from unstick.experiments.breakdowns import rates
from unstick.experiments.data.agreement import coder_agreement
from unstick.experiments.data.dataset import CODER, Dataset
from unstick.programs.predictions import Outcome
from unstick.tracking.findings import KEY, REFERENCE, rows_of


def by_agreement(results: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for key in results[KEY].to_dict("records"):
        own = rows_of(predictions, key)
        reference = rows_of(predictions, key | {"condition": REFERENCE})
        for disputed, items in own.groupby("disputed"):
            rows.append(
                key
                | {"items": "disputed" if disputed else "agreed", "n": len(items)}
                | {"accuracy": Outcome(items).right.mean()}
                | rates([items], reference.loc[items.index])
            )
    return pd.DataFrame(rows)


def coder_tables(
    dataset: Dataset, results: pd.DataFrame, predictions: pd.DataFrame, winner: pd.Series
) -> dict[str, pd.DataFrame]:
    rows, won = dataset.rows, rows_of(predictions, winner)
    disputed = rows.loc[rows["disputed"], ["id", "text", "gold", *rows.filter(like=CODER)]]
    return {
        "agreement": coder_agreement(won, won["prediction"]),
        "by_agreement": by_agreement(results, predictions),
        "disputed": disputed.merge(won[["id", "prediction"]], on="id", how="left"),
    }

"""The tables of a comparison whose labels came from several coders."""

import pandas as pd

from unstick.experiments.breakdowns import rates
from unstick.experiments.data.agreement import coder_agreement
from unstick.experiments.data.dataset import CODER, Dataset
from unstick.programs.predictions import Outcome
from unstick.tracking.findings import KEY, REFERENCE, informative, rows_of
from unstick.tracking.spreadsheet import flattened


def by_agreement(results: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for key in informative(results)[KEY].to_dict("records"):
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
    if not any(name.startswith(CODER) for name in rows):
        votes = dataset.votes[dataset.votes["id"].isin(disputed["id"])]
        disputed = disputed.assign(votes=disputed["id"].map(_tallies(votes)))
    answers = won.set_index("id")["prediction"].dropna().map(flattened)
    return {
        "agreement": coder_agreement(dataset.votes, answers),
        "by_agreement": by_agreement(results, predictions),
        "disputed": disputed.merge(won[["id", "prediction"]], on="id", how="left"),
    }


def _tallies(votes: pd.DataFrame) -> dict[str, str]:
    """For each id, such as "toxic: 3, normal: 2". A crowd has too many coders for a column each."""
    counts: dict[str, list[str]] = {}
    for (item, label), count in votes.value_counts(["id", "label"]).items():
        counts.setdefault(item, []).append(f"{label}: {count}")
    return {item: ", ".join(each) for item, each in counts.items()}

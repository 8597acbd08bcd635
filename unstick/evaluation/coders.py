"""The tables of a comparison whose labels came from several coders."""

import pandas as pd

from unstick.data.dataset import CODER, Dataset
from unstick.data.formats.spreadsheet import flattened
from unstick.data.labels.agreement import coder_agreement
from unstick.evaluation.breakdowns import rates
from unstick.evaluation.keys import informative, rows_of, with_zero_shot
from unstick.programs.predictions import Outcome


def by_agreement(results: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Accuracy, rescue and corruption, on the items that coders agreed on and on the rest."""
    return pd.DataFrame(
        key.columns
        | {"items": "disputed" if disputed else "agreed", "n": len(items)}
        | {"accuracy": Outcome(items).right.mean()}
        | rates([items], zero.loc[items.index])
        for key, own, zero in with_zero_shot(informative(results), predictions)
        for disputed, items in own.groupby("disputed")
    )


def coder_tables(
    dataset: Dataset, results: pd.DataFrame, predictions: pd.DataFrame, winner: pd.Series
) -> dict[str, pd.DataFrame]:
    """The tables `agreement`, `by_agreement` and `disputed`."""
    rows, won = dataset.rows, rows_of(predictions, winner)
    disputed = rows.loc[rows["disputed"], ["id", "text", "gold", *rows.filter(like=CODER)]]
    if not any(name.startswith(CODER) for name in rows):
        votes = dataset.votes[dataset.votes["id"].isin(disputed["id"])]
        disputed = disputed.assign(votes=disputed["id"].map(_vote_counts(votes)))
    answers = won.set_index("id")["prediction"].dropna().map(flattened)
    return {
        "agreement": coder_agreement(dataset.votes, answers),
        "by_agreement": by_agreement(results, predictions),
        "disputed": disputed.merge(won[["id", "prediction"]], on="id", how="left"),
    }


def _vote_counts(votes: pd.DataFrame) -> dict[str, str]:
    """For each id, such as "toxic: 3, normal: 2". A crowd has too many coders for a column each."""
    counts: dict[str, list[str]] = {}
    for (item, label), count in votes.value_counts(["id", "label"]).items():
        counts.setdefault(item, []).append(f"{label}: {count}")
    return {item: ", ".join(each) for item, each in counts.items()}

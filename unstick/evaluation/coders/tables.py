"""A comparison's tables on reliability, and on the items that its coders disputed."""

import pandas as pd

from unstick.data.dataset import CODER, Dataset
from unstick.data.formats.spreadsheet import flattened
from unstick.evaluation.bootstrap import Bootstrap
from unstick.evaluation.breakdowns import rates
from unstick.evaluation.coders.agreement import agreement
from unstick.evaluation.coders.alt_test import alt_test
from unstick.evaluation.keys import informative, with_zero_shot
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
    dataset: Dataset, results: pd.DataFrame, predictions: pd.DataFrame, won: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """`agreement` and, with several coders, `alt_test`, `by_agreement` and `disputed`.

    `won` holds the winner's Predictions.
    """
    rows, task, by_id = dataset.rows, dataset.task, won.set_index("id")
    gold, answers = (by_id[name].map(flattened, "ignore") for name in ("gold", "prediction"))
    scale = task.names if task.ordered else []
    effect = Bootstrap(Outcome(won)).effect
    tables = {"agreement": agreement(dataset.votes, gold, answers, scale, effect)}
    if "disputed" not in rows:
        return tables
    if len(tested := alt_test(dataset.votes, answers, scale)):
        tables["alt_test"] = tested
    disputed = rows.loc[rows["disputed"], ["id", "text", "gold", *rows.filter(like=CODER)]]
    if not any(name.startswith(CODER) for name in rows):
        votes = dataset.votes[dataset.votes["id"].isin(disputed["id"])]
        disputed = disputed.assign(votes=disputed["id"].map(_vote_counts(votes)))
    return tables | {
        "by_agreement": by_agreement(results, predictions),
        "disputed": disputed.merge(won[["id", "prediction"]], on="id", how="left"),
    }


def _vote_counts(votes: pd.DataFrame) -> dict[str, str]:
    """For each id, such as "toxic: 3, normal: 2". A crowd has too many coders for a column each."""
    counts: dict[str, list[str]] = {}
    for (item, label), count in votes.value_counts(["id", "label"]).items():
        counts.setdefault(item, []).append(f"{label}: {count}")
    return {item: ", ".join(each) for item, each in counts.items()}

"""The figures of a comparison, for the winner's Model."""

import pandas as pd

from unstick.experiments.breakdowns import by_confidence
from unstick.programs.measures import reliability
from unstick.programs.predictions import Outcome
from unstick.tracking.findings import REFERENCE, THRESHOLD, Chart, informative, rows_of

MOST_LABELS_DRAWN = 30
NAMED = "A name that ends in * has a fitted threshold."
ONLY_INFORMATIVE = "Only conditions that beat guessing are drawn."


def with_run_names(table: pd.DataFrame) -> pd.DataFrame:
    """Adds `run`, which names each row's Model and Dataset in a legend."""
    pairs = zip(table["model"], table["dataset"], strict=True)
    return table.assign(run=[f"{model.rpartition('/')[2]}, {dataset}" for model, dataset in pairs])


def comparison_charts(tables: dict[str, pd.DataFrame], predictions: pd.DataFrame) -> list[Chart]:
    results = tables["results"]
    won = results[results["winner"]].iloc[0].to_dict()
    rows = results[results["model"] == won["model"]]
    rows = rows.assign(name=rows["condition"].str.replace(THRESHOLD, "*"))
    shown = {
        name: rows_of(predictions, won | {"condition": name})
        for name in (REFERENCE, REFERENCE + THRESHOLD, won["condition"])
    }
    priced = (rows["cost_per_1000"] > 0).any()
    cost = "dollars for 1,000 items" if priced else "prompt tokens an item"
    rescuers = informative(rows)
    rescue = [
        by_confidence([own], shown[REFERENCE]).assign(condition=name)
        for name, own in shown.items()
        if name != REFERENCE and name in set(rescuers["condition"])
    ]
    bins = pd.concat(
        reliability(Outcome(own)).assign(condition=name) for name, own in shown.items()
    )
    trials = tables["trials"]
    trials = trials[
        (trials["model"] == won["model"]) & ~trials["condition"].str.endswith(THRESHOLD)
    ]
    charts = [
        Chart(
            "rescue-against-corruption",
            "Rescue against corruption",
            rescuers,
            "corruption",
            "rescue",
            f"Above the dashed line, a condition fixes more answers than it breaks. {NAMED} "
            f"{ONLY_INFORMATIVE}",
            series="kind",
            names="name",
            slope=won["reference_right"] / max(won["reference_errors"], 1),
            slope_name="break-even",
        ),
        Chart(
            "quality-against-cost",
            "Quality against cost",
            rows[rows["fitted"]].rename(
                columns={"cost_per_1000" if priced else "tokens_per_item": cost}
            ),
            cost,
            "macro_f1",
            f"What each fitted Program costs to run on new texts. {NAMED}",
            series="kind",
            names="name",
        ),
        Chart(
            "rescue-by-confidence",
            "Rescue by zero-shot's confidence",
            pd.concat(rescue) if rescue else pd.DataFrame(),
            "confidence",
            "rescue",
            "The share of zero-shot's errors that are fixed, with 95% intervals.",
            "lines",
            "condition",
        ),
        Chart(
            "reliability",
            "Reliability",
            bins,
            "confidence",
            "accuracy",
            "On the dashed line, an answer is right as often as its confidence says.",
            "lines",
            "condition",
            slope=1,
            slope_name="calibrated",
        ),
        _confusion(shown[won["condition"]], won["condition"]),
        Chart(
            "progress",
            "The optimizers' trials",
            trials,
            "trial",
            "score",
            "Each optimizer has its own measure and rows, so compare within a line only.",
            "lines",
            "condition",
        ),
    ]
    return [chart for chart in charts if len(chart.data)]


def _confusion(predictions: pd.DataFrame, condition: str) -> Chart:
    outcome = Outcome(predictions)
    counts = pd.DataFrame(
        outcome.gold.T.astype(int) @ outcome.chosen, outcome.labels, outcome.labels
    )
    commonest = sorted((-outcome.gold.sum(axis=0)).argsort(kind="stable")[:MOST_LABELS_DRAWN])
    caption = f"Test items by gold and predicted label, for up to {MOST_LABELS_DRAWN} labels."
    return Chart(
        "confusion",
        f"Confusion of {condition}",
        counts.iloc[commonest, commonest],
        "predicted",
        "gold",
        caption,
        "map",
    )

"""The figures of a comparison, for the winner's Model."""

from typing import Literal

import pandas as pd

from unstick.evaluation.answer import by_condition
from unstick.evaluation.breakdowns import by_confidence
from unstick.evaluation.choice import MODEL_FREE
from unstick.evaluation.keys import BASELINE, REFERENCE, Key, informative, on_winners_model, rows_of
from unstick.evaluation.measures import reliability
from unstick.programs.predictions import Outcome
from unstick.tracking.findings import Chart, Plot

MOST_LABELS_DRAWN = 20
ONLY_INFORMATIVE = "Only conditions that beat guessing are drawn."


def plot_by_run(table: pd.DataFrame, x: str, y: str, kind: Literal["points", "lines"]) -> Plot:
    """A Plot with a series for each Model on each Dataset."""
    names = list(map(run_name, table["model"], table["dataset"], strict=True))
    return Plot(table.assign(run=names), x, y, kind, "run")


def run_name(model: str, dataset: str) -> str:
    return f"{model.rpartition('/')[2]}, {dataset}"


def comparison_charts(tables: dict[str, pd.DataFrame], predictions: pd.DataFrame) -> list[Chart]:
    """The figures of `optimize` and `compare`, in the report's order."""
    results = on_winners_model(tables["results"])
    key = Key.of(results[results["winner"]].iloc[0])
    rows = by_condition(results)
    keys = key.sibling(REFERENCE), key.sibling(REFERENCE, threshold=True), key
    shown = {own.name: rows_of(predictions, own) for own in keys}
    return [
        _fixed_and_broken(informative(rows)),
        _quality_against_cost(rows),
        _rescue_by_confidence(
            shown,
            set(informative(results)["condition"]) - {REFERENCE},
        ),
        _reliability(shown),
        _confusion(Outcome(shown[key.name]), key.name),
    ]


def learning_chart(curve: pd.DataFrame, measure: str, caption: str) -> Chart:
    rows = curve.rename(columns=lambda name: name.replace("objective", measure))
    plot = Plot(rows.assign(condition=MODEL_FREE), "labels", measure, "lines", "condition")
    return Chart("learning-curve", "Learning curve", caption, plot)


def _fixed_and_broken(rows: pd.DataFrame) -> Chart:
    rows = rows.rename(columns={"corrupted": "breaks", "rescued": "fixes"})
    plot = Plot(rows, "breaks", "fixes", "bars", "base_condition")
    caption = f"Prompts have a fitted threshold, unless one wins without. {ONLY_INFORMATIVE}"
    return Chart("fixed-and-broken", "What each does to zero-shot's answers", caption, plot)


def _quality_against_cost(rows: pd.DataFrame) -> Chart:
    priced = (rows["cost_per_1000"] > 0).any()
    cost = "dollars for 1,000 items" if priced else "prompt tokens an item"
    rows = rows.rename(columns={"cost_per_1000" if priced else "tokens_per_item": cost})
    plot = Plot(
        rows[rows["kind"] != BASELINE],
        cost,
        "macro_f1",
        series="base_condition",
        names="base_condition",
    )
    caption = "What each condition costs to run on new texts."
    return Chart("quality-against-cost", "Quality against cost", caption, plot)


def _rescue_by_confidence(shown: dict[str, pd.DataFrame], rescuers: set[str]) -> Chart:
    parts = [
        by_confidence([own], shown[REFERENCE]).assign(condition=name)
        for name, own in shown.items()
        if name in rescuers
    ]
    plot = Plot(pd.concat(parts or [pd.DataFrame()]), "confidence", "rescue", "lines", "condition")
    caption = "The share of zero-shot's errors that are fixed, with 95% intervals."
    return Chart("rescue-by-confidence", "Rescue by zero-shot's confidence", caption, plot)


def _reliability(shown: dict[str, pd.DataFrame]) -> Chart:
    bins = pd.concat(reliability(Outcome(shown[name])).assign(condition=name) for name in shown)
    plot = Plot(bins, "confidence", "accuracy", "lines", "condition", guide=("calibrated", 1))
    caption = "On the dashed line, an answer is right as often as its confidence says."
    return Chart("reliability", "Reliability", caption, plot)


def _confusion(outcome: Outcome, condition: str) -> Chart:
    labels = outcome.labels
    counts = pd.DataFrame(outcome.gold.T.astype(int) @ outcome.chosen, labels, labels)
    commonest = sorted((-outcome.gold.sum(axis=0)).argsort(kind="stable")[:MOST_LABELS_DRAWN])
    plot = Plot(counts.iloc[commonest, commonest], "predicted", "gold", "heatmap")
    caption = (
        f"Test items by gold label and that of {condition}, for up to {MOST_LABELS_DRAWN} labels."
    )
    return Chart("confusion", "Confusion", caption, plot)

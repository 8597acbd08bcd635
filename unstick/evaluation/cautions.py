"""The caveats that end every summary: the majority class, guessing, and cut or unreadable texts."""

import pandas as pd

from unstick.data.wording import listed
from unstick.evaluation.keys import BASELINE, KEY
from unstick.evaluation.standing import Standing


def cautions(results: pd.DataFrame | None, predictions: pd.DataFrame) -> list[str]:
    """The caveats, as sentences. `results` is None where there are no gold labels."""
    lines = [] if results is None else _on_majority(results)
    runs = predictions.groupby(KEY[:2])
    for (dataset, model), own in runs:
        found = _on_texts(own)
        if results is not None:
            rows = results[(results["dataset"] == dataset) & (results["model"] == model)]
            found = _on_standing(rows) + found
        if found:
            lines.append((f"{model} on {dataset}: " if len(runs) > 1 else "") + " ".join(found))
    return lines


def _on_majority(results: pd.DataFrame) -> list[str]:
    rows = results[results["kind"] == BASELINE].drop_duplicates("dataset")
    return [
        f"The majority class{f' of {row.dataset}' if len(rows) > 1 else ''} has an accuracy of "
        f"{row.accuracy:.3f} and a macro-F1 of {row.macro_f1:.3f}."
        for row in rows.itertuples()
    ]


def _on_standing(rows: pd.DataFrame) -> list[str]:
    poor = rows[(rows["kind"] != BASELINE) & (rows["standing"] != Standing.INFORMATIVE)]
    return [
        f"{standing.capitalize()}: {listed(names)}."
        for standing, names in poor.groupby("standing")["condition"]
    ]


def mishaps(predictions: pd.DataFrame) -> dict[str, pd.Series]:
    """For each mishap that befell some text, which rows it befell."""
    found = {
        "cut to fit": predictions["shortened"],
        "unreadable": predictions["status"] == "unreadable",
    }
    return {mishap: rows for mishap, rows in found.items() if rows.any()}


def _on_texts(predictions: pd.DataFrame) -> list[str]:
    return [
        f"Test texts that were {mishap}: {predictions['id'][rows].nunique():,} of "
        f"{predictions['id'].nunique():,}, under "
        f"{listed(list(predictions['condition'][rows].unique()))}."
        for mishap, rows in mishaps(predictions).items()
    ]

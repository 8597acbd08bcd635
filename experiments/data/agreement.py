"""How well the coders agree with each other, and the model with each of them."""

from itertools import combinations

import numpy as np
import pandas as pd

from unstick.experiments.data.dataset import CODER

ALPHA, KAPPA = "Krippendorff's alpha", "Cohen's kappa"


def coder_agreement(rows: pd.DataFrame, predictions: pd.Series) -> pd.DataFrame:
    """The columns are `between`, `measure`, `value` and `n`. With no coders it has no rows.

    `predictions` has a label, or a missing value, for each of the rows in their order. A figure
    rests on the `n` items that at least two of its parties labelled, and is NaN where those have
    fewer than two labels among them.
    """
    coders = {
        name.removeprefix(CODER): rows[name].to_numpy(dtype=object)
        for name in rows.columns
        if name.startswith(CODER)
    }
    model = predictions.to_numpy(dtype=object)
    cases = [("coders", ALPHA, list(coders.values()))] if coders else []
    cases += [(f"{a} and {b}", KAPPA, [coders[a], coders[b]]) for a, b in combinations(coders, 2)]
    cases += [
        (f"model and {name}", measure, [model, labels])
        for name, labels in coders.items()
        for measure in (KAPPA, ALPHA)
    ]
    figures = [
        (between, measure, *_measure(measure, pd.DataFrame(np.column_stack(parties))))
        for between, measure, parties in cases
    ]
    return pd.DataFrame(figures, columns=["between", "measure", "value", "n"])


def _measure(measure: str, labels: pd.DataFrame) -> tuple[float, int]:
    # Both are slow to import, and most runs have no coders.
    from nltk.metrics.agreement import AnnotationTask
    from sklearn.metrics import cohen_kappa_score

    labels = labels.dropna(thresh=2)
    votes = labels.stack().dropna()
    if votes.nunique() < 2:
        return np.nan, len(labels)
    if measure == KAPPA:
        return float(cohen_kappa_score(labels[0], labels[1])), len(labels)
    triples = [(party, item, label) for (item, party), label in votes.items()]
    return float(AnnotationTask(triples).alpha()), len(labels)

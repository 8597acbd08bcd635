"""How well the coders agree with each other, and the model with each of them."""

from itertools import combinations

import numpy as np
import pandas as pd

ALPHA, KAPPA = "Krippendorff's alpha", "Cohen's kappa"
#: Of more coders, only those who coded most get figures of their own.
MOST_CODERS = 12


def coder_agreement(votes: pd.DataFrame, predictions: pd.Series) -> pd.DataFrame:
    """The columns are `between`, `measure`, `value` and `n`. With no votes it has no rows.

    `votes` is a Dataset's, and `predictions` has the model's labels, indexed by id. A figure
    rests on the `n` items that at least two of its parties labelled, and is NaN where those have
    fewer than two labels among them.
    """
    sizes = votes.groupby("coder", observed=True).size()
    busiest = sizes.index[sizes.index.isin(sizes.nlargest(MOST_CODERS).index)]
    coders = {name: votes[votes["coder"] == name].set_index("item")["label"] for name in busiest}
    tested = votes[votes["id"].isin(predictions.index)].drop_duplicates("item")
    model = tested.set_index("item")["id"].map(predictions).dropna()

    figures = [("coders", ALPHA, *alpha(votes.set_index("item")["label"]))] if coders else []
    figures += [
        (f"{a} and {b}", KAPPA, *kappa(coders[a], coders[b])) for a, b in combinations(coders, 2)
    ]
    for name, labels in coders.items():
        figures.append((f"model and {name}", KAPPA, *kappa(model, labels)))
        figures.append((f"model and {name}", ALPHA, *alpha(pd.concat([model, labels]))))
    table = pd.DataFrame(figures, columns=["between", "measure", "value", "n"])
    # In a crowd, most pairs have no item in common.
    return table if len(sizes) <= MOST_CODERS else table[(table["n"] > 0) | (table.index == 0)]


def alpha(labels: pd.Series) -> tuple[float, int]:
    """Krippendorff's alpha (nominal) of labels that are indexed by item, and how many items."""
    labels = labels[labels.index.duplicated(keep=False)]
    if labels.nunique() < 2:
        return np.nan, labels.index.nunique()
    counts = labels.groupby([labels.index, labels]).size()
    votes, agreeing = counts.groupby(level=0).sum(), (counts**2).groupby(level=0).sum()
    observed = ((votes**2 - agreeing) / (votes - 1)).sum()
    expected = (len(labels) ** 2 - (labels.value_counts() ** 2).sum()) / (len(labels) - 1)
    return float(1 - observed / expected), len(votes)


def kappa(first: pd.Series, second: pd.Series) -> tuple[float, int]:
    """Cohen's kappa of two coders' labels, each indexed by item, and how many items they share."""
    # It is slow to import, and most runs have no coders.
    from sklearn.metrics import cohen_kappa_score

    first, second = first.align(second, join="inner")
    codes, labels = pd.factorize(pd.concat([first, second]))
    if len(labels) < 2:
        return np.nan, len(first)
    return float(cohen_kappa_score(*np.split(codes, 2))), len(first)

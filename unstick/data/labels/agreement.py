"""How well the coders agree with each other, and the model with each of them."""

from itertools import combinations

import numpy as np
import pandas as pd

ALPHA, KAPPA = "Krippendorff's alpha", "Cohen's kappa"
#: Of more coders, only those who coded most get figures of their own.
MOST_CODERS = 12


def coder_agreement(votes: pd.DataFrame, predictions: pd.Series) -> pd.DataFrame:
    """Inter-coder agreement, and the model's with each coder, as a table.

    The columns are `between`, `measure`, `value` and `n`. With no votes it has no rows.

    `votes` is a Dataset's, and `predictions` has the model's labels, indexed by id. A figure
    rests on the `n` items that at least two of its parties labelled, and is NaN where those have
    fewer than two labels among them.
    """
    sizes = votes.groupby("coder", observed=True).size()
    busiest = sizes.index[sizes.index.isin(sizes.nlargest(MOST_CODERS).index)]
    own = {name: votes[votes["coder"] == name] for name in busiest}
    coders = {name: given.set_index("row")["label"] for name, given in own.items()}

    figures = [("coders", ALPHA, *alpha(votes.set_index("row")["label"]))] if coders else []
    figures += [
        (f"{a} and {b}", KAPPA, *kappa(coders[a], coders[b])) for a, b in combinations(coders, 2)
    ]
    model = predictions.dropna()
    for name, given in own.items():
        # The model answers once for each text. A coder who changed their mind on it is left out.
        tested = given[given["id"].isin(model.index)].drop_duplicates(["id", "label"])
        labels = tested.drop_duplicates("id", keep=False).set_index("id")["label"]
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

    shared = first.index.intersection(second.index)
    codes, labels = pd.factorize(pd.concat([first.loc[shared], second.loc[shared]]))
    if len(labels) < 2:
        return np.nan, len(shared)
    return float(cohen_kappa_score(*np.split(codes, 2))), len(shared)

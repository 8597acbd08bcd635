"""How well the coders agree with each other, and the model with them."""

from collections.abc import Sequence
from itertools import combinations

import pandas as pd

from unstick.data.dataset import MOST_CODERS
from unstick.evaluation.coders.coefficients import alpha, kappa
from unstick.evaluation.uncertainty import Estimate

ALPHA, KAPPA = "Krippendorff's alpha", "Cohen's kappa"
ORDINAL_ALPHA, WEIGHTED_KAPPA = "Krippendorff's alpha, ordinal", "Cohen's kappa, quadratic weights"
CODERS, MAJORITY, GOLD = "coders", "model and the coders' majority", "model and gold"


def agreement(
    votes: pd.DataFrame,
    gold: pd.Series,
    predictions: pd.Series,
    scale: Sequence[str] = (),
    effect: float = 1.0,
) -> pd.DataFrame:
    """A table of `between`, `measure`, `value`, `n`, and the 95% interval as `low` and `high`.

    `votes` is a Dataset's. The `gold` labels and the model's `predictions` are indexed by id. A
    figure rests on the `n` items that at least two of its parties labelled, and is NaN where those
    have fewer than two labels among them. `effect` is the design effect of the test items.
    """
    of_all, of_two = (ORDINAL_ALPHA, WEIGHTED_KAPPA) if scale else (ALPHA, KAPPA)
    sizes = votes.groupby("coder", observed=True).size()
    busiest = sizes.index[sizes.index.isin(sizes.nlargest(MOST_CODERS).index)]
    own = {name: votes[votes["coder"] == name] for name in busiest}
    coders = {name: given.set_index("row")["label"] for name, given in own.items()}

    figures: list[tuple[str, str, Estimate, int]] = []
    if coders:
        figures.append((CODERS, of_all, *alpha(votes.set_index("row")["label"], scale)))
    for a, b in combinations(coders, 2):
        figures.append((f"{a} and {b}", of_two, *kappa(coders[a], coders[b], scale)))
    model, rivals = predictions.dropna(), {MAJORITY if coders else GOLD: gold}
    rivals |= {f"model and {name}": given.set_index("id")["label"] for name, given in own.items()}
    for between, labels in rivals.items():
        labels = one_each(labels[labels.index.isin(model.index)])
        figures.append((between, of_two, *kappa(model, labels, scale, effect)))
        figures.append((between, of_all, *alpha(pd.concat([model, labels]), scale, effect)))
    table = pd.DataFrame(
        {
            "between": between,
            "measure": name,
            "value": it.value,
            "n": n,
            "low": it.low,
            "high": it.high,
        }
        for between, name, it, n in figures
    )
    # In a crowd, most pairs have no item in common.
    return table if len(sizes) <= MOST_CODERS else table[(table["n"] > 0) | (table.index == 0)]


def one_each(labels: pd.Series) -> pd.Series:
    """One label for each entry of the index. An entry whose labels differ is left out."""
    once = labels[~labels.reset_index().duplicated().to_numpy()]
    return once[~once.index.duplicated(keep=False)]

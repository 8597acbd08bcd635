"""The alternative annotator test (Calderon, Reichart and Dror 2025): may the model replace a coder?

Each coder is left out in turn. The model and that coder are scored on each item by how well they
match the remaining coders, and a one-sided t-test asks if the coder leads by less than epsilon.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from unstick.evaluation.coders.agreement import one_each
from unstick.evaluation.uncertainty import ALPHA

#: The lead that a coder may have, for being dearer than the model. These are the paper's.
EPSILONS = {"experts": 0.2, "skilled": 0.15, "crowd workers": 0.1}
LEAST_CODERS, LEAST_ITEMS = 3, 30


def alt_test(
    votes: pd.DataFrame, predictions: pd.Series, scale: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each kind of coder, or none without three coders of 30 shared items each.

    `votes` has the columns `id`, `coder` and `label`, and `predictions` is indexed by id. The model
    passes if it wins against at least half of the coders. A missing prediction loses its item.
    """
    votes = votes[votes["id"].isin(predictions.index)].dropna(subset="coder")
    votes = one_each(votes.set_index(["id", "coder"])["label"]).reset_index()
    votes = votes[votes["id"].duplicated(keep=False)]
    answers = votes["id"].map(predictions), votes["label"]
    model, coder = (_match(own, votes, scale) for own in answers)
    by_coder = pd.DataFrame({"lead": np.sign(coder - model), "as_good": model >= coder})
    figures = by_coder.groupby(votes["coder"].to_numpy()).agg(
        n=("lead", "size"), lead=("lead", "mean"), sd=("lead", "std"), advantage=("as_good", "mean")
    )
    figures = figures[figures["n"] >= LEAST_ITEMS]
    rows = []
    for kind, epsilon in EPSILONS.items() if len(figures) >= LEAST_CODERS else ():
        t = (figures["lead"] - epsilon) / (figures["sd"] / figures["n"] ** 0.5)
        p_values = stats.false_discovery_control(stats.t.cdf(t, figures["n"] - 1), method="by")
        won = float((p_values <= ALPHA).mean())
        result = {"winning_rate": won, "advantage_probability": figures["advantage"].mean()}
        row = {"coders_are": kind, "epsilon": epsilon, "coders": len(figures)}
        rows.append(row | result | {"passes": won >= 0.5})
    return pd.DataFrame(rows)


def _match(answers: pd.Series, votes: pd.DataFrame, scale: Sequence[str]) -> np.ndarray:
    """For each vote, how well an answer matches the item's other votes.

    That is how many agree with it or, on a scale, minus the sum of squared distances.
    """
    if scale:
        steps = {name: float(at) for at, name in enumerate(scale)}
        own, given = votes["label"].map(steps).astype(float), answers.map(steps).astype(float)
        rest = [(own**n).groupby(votes["id"]).transform("sum") - own**n for n in range(3)]
        match = 2 * given * rest[1] - given**2 * rest[0] - rest[2]
    else:
        counts = votes.value_counts(["id", "label"])
        same = counts.reindex(pd.MultiIndex.from_arrays([votes["id"], answers]), fill_value=0)
        match = same.to_numpy() - (answers == votes["label"])
    return np.asarray(np.where(answers.isna(), -np.inf, match))

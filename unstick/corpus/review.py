"""The review sheet: the rows whose labels would teach a Program most."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from unstick.corpus.sheets import blind
from unstick.data.corpus import Corpus
from unstick.data.sheet_columns import SPLIT, TEXT
from unstick.programs.predictions import PROBABILITY
from unstick.programs.variables import Programs
from unstick.tracking.exports.export import fingerprint


class ReviewSheet:
    """Uncertainty sampling: the distinct new texts nearest to a decision boundary.

    Call `add` with each labelled chunk, and then `sheet`. The variables take turns to choose.
    """

    def __init__(
        self,
        size: int,
        corpus: Corpus,
        programs: Programs,
        trained_on: Mapping[str, Collection[str]],
    ) -> None:
        self._size, self._corpus, self._programs = size, corpus, programs
        self._codebook, self._trained_on = programs.codebook, trained_on
        self._rng = np.random.default_rng(0)
        self._kept: dict[str, pd.DataFrame] = {}

    def add(self, chunk: pd.DataFrame, predictions: Mapping[str, pd.DataFrame]) -> None:
        if not self._size:
            return
        rows = blind(self._corpus, chunk, self._codebook)
        rows["_text"] = [fingerprint(text) for text in rows[TEXT].tolist()]
        for name, program in self._programs.items():
            own = predictions[name]
            gaps = program.rule.gaps(own[[PROBABILITY + n for n in program.task.labels]].to_numpy())
            # In a large corpus, the texts with no answer would fill a sheet. They get a random gap.
            others = gaps[~np.isnan(gaps)]
            drawn = self._rng.choice(others, len(gaps)) if len(others) else np.inf
            gaps = np.where(np.isnan(gaps), drawn, gaps)
            is_known = rows["_text"].isin(self._trained_on.get(name, ()))
            new = rows.assign(_gap=gaps)[(own["status"] != "empty") & ~is_known]
            both = pd.concat([self._kept.get(name), new])
            nearest = both.sort_values("_gap", kind="stable").drop_duplicates("_text")
            self._kept[name] = nearest.head(self._size).reset_index(drop=True)

    def sheet(self) -> pd.DataFrame:
        in_turn = pd.concat(self._kept.values()).sort_index(kind="stable").drop_duplicates("_text")
        sheet = in_turn[: self._size].drop(columns=["_gap", "_text"]).sample(frac=1, random_state=0)
        # These rows are not random, and the split column says that they are for training only.
        return sheet.assign(**{SPLIT: "train"})

"""The second paper's measures. Each is a score of one set of labels against another."""

from collections.abc import Iterable, Mapping
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from unstick.experiments.studies.prior_pull.conditions import ICL, PRIOR, PROMPTED, UNIFORM, Variant
from unstick.programs.counts import Counts, Flags, macro_f1, micro_f1, tally
from unstick.programs.measures import jaccard
from unstick.tracking.findings import REFERENCE

SCORES = ["jaccard", "micro_f1", "macro_f1"]
GOLD = "gold"
Setting = tuple[str, int]


def similarity(first: Flags, second: Flags) -> np.ndarray:
    """The three SCORES. A masked row is an invalid answer: it names no label and matches none."""
    counts = Counts.of(
        tally(np.ma.filled(first, False), np.ma.filled(second, False)).sum(axis=0), multilabel=True
    )
    # Where neither names a label, F1 is undefined, and they agree as far as both answered.
    overlap = _overlap(first, second)
    return np.nan_to_num([overlap, micro_f1(counts), macro_f1(counts)], nan=overlap)


def _overlap(first: Flags, second: Flags) -> float:
    valid = ~(np.ma.getmaskarray(first) | np.ma.getmaskarray(second))[:, 0]
    return float((jaccard(np.ma.getdata(first), np.ma.getdata(second)) * valid).mean())


class Answers:
    """The labels that one Model gave to one Dataset's test items, under each variant."""

    def __init__(self, gold: Flags, chosen: Mapping[Variant, Flags]) -> None:
        self.gold, self.chosen = gold, chosen
        self.runs: dict[Setting, list[Flags]] = {}
        for variant, labels in chosen.items():
            self.runs.setdefault((variant.setting, variant.k), []).append(labels)
        self.shots = [k for setting, k in self.runs if setting == ICL]

    def performance(self) -> pd.DataFrame:
        return pd.DataFrame(
            _row(key, [similarity(self.gold, run) for run in runs])
            for key, runs in self.runs.items()
        )

    def consistency(self) -> pd.DataFrame:
        return pd.DataFrame(
            _row(key, [similarity(*pair) for pair in combinations(runs, 2)])
            for key, runs in self.runs.items()
            if len(runs) > 1
        )

    def improvement(self) -> pd.DataFrame:
        """ICL's gain over the best prior at any k, in percent."""
        priors = [
            self.between(runs, [self.gold])
            for (name, _), runs in self.runs.items()
            if name in (REFERENCE, PRIOR, UNIFORM)
        ]
        best = np.max(priors, axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return pd.DataFrame(
                _row(
                    (ICL, k),
                    [100 * (similarity(self.gold, run) / best - 1) for run in self.runs[ICL, k]],
                )
                for k in self.shots
            )

    def pull(self) -> pd.DataFrame:
        """How much more ICL resembles the Prior than it resembles gold."""
        return pd.DataFrame(
            _row(
                (ICL, k),
                [
                    self.between([run], self.runs[PRIOR, k]) - similarity(self.gold, run)
                    for run in self.runs[ICL, k]
                ],
            )
            for k in self.shots
        )

    def proxy(self) -> pd.DataFrame:
        """A setting prompted with predicted labels, scored against those predictions."""
        scores: dict[Setting, list[np.ndarray]] = {}
        for variant, labels in self.chosen.items():
            if variant.setting in PROMPTED:
                scores.setdefault((variant.setting, variant.k), []).append(
                    similarity(self.chosen[variant.source], labels)
                )
        return pd.DataFrame(_row(key, runs) for key, runs in scores.items())

    def map(self) -> pd.DataFrame:
        """The Jaccard score of every setting against every other, and gold."""
        named = {GOLD: [self.gold]} | {
            f"{name} k={k}" if k else name: runs for (name, k), runs in self.runs.items()
        }
        grid = [
            [
                np.mean([_overlap(*pair) for pair in product(ours, theirs)])
                for theirs in named.values()
            ]
            for ours in named.values()
        ]
        return pd.DataFrame(grid, list(named), list(named))

    @staticmethod
    def between(ours: Iterable[Flags], theirs: Iterable[Flags]) -> np.ndarray:
        return np.asarray(np.mean([similarity(*pair) for pair in product(ours, theirs)], axis=0))


def _row(setting: Setting, runs: list[np.ndarray]) -> dict[str, Any]:
    scores = pd.DataFrame(runs, columns=SCORES)
    return {
        "setting": setting[0],
        "k": setting[1],
        **scores.mean(),
        **scores.std().add_suffix("_sd"),
    }

"""The second paper's measures. Each is a score of one set of labels against another."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd

from unstick.evaluation.keys import REFERENCE
from unstick.evaluation.measures import jaccard
from unstick.experiments.studies.prior_pull.conditions import (
    ICL,
    PRIOR,
    PRIOR_LABELS,
    PROMPTED,
    RETRIEVAL,
    UNIFORM,
    Variant,
)
from unstick.objectives import Counts, Flags, Floats, macro_f1, micro_f1, tally

SCORES = ["jaccard", "micro_f1", "macro_f1"]
PRIORS = (PRIOR, UNIFORM, PRIOR_LABELS, REFERENCE)
GOLD = "gold"
type Setting = tuple[str, int]


def similarity(first: Flags, second: Flags) -> Floats:
    """The three SCORES. A masked row is an invalid answer: it names no label and matches none."""
    tallies = tally(np.ma.filled(first, False), np.ma.filled(second, False))
    counts = Counts.of(tallies.sum(axis=0), multilabel=True)
    # Where neither names a label, F1 is undefined, and they agree as far as both answered.
    overlap = _overlap(first, second)
    return np.nan_to_num([overlap, micro_f1(counts), macro_f1(counts)], nan=overlap)


def _overlap(first: Flags, second: Flags) -> float:
    valid = ~(np.ma.getmaskarray(first) | np.ma.getmaskarray(second))[:, 0]
    return float((jaccard(np.ma.getdata(first), np.ma.getdata(second)) * valid).mean())


def _mean_similarity(ours: Iterable[Flags], theirs: Iterable[Flags]) -> Floats:
    return np.asarray(np.mean([similarity(*pair) for pair in product(ours, theirs)], axis=0))


class VariantLabels:
    """The labels that one Model gave to one Dataset's test items, under each Variant.

    Each public method gives one of the study's tables.
    """

    def __init__(self, gold: Flags, chosen: Mapping[Variant, Flags]) -> None:
        self.gold, self.chosen = gold, chosen
        self.runs: dict[Setting, list[Flags]] = {}
        for variant, labels in chosen.items():
            self.runs.setdefault((variant.setting, variant.k), []).append(labels)
        self.shots = [k for setting, k in self.runs if setting == ICL]

    def performance(self) -> pd.DataFrame:
        """Each setting's similarity to gold."""
        runs = ((key, run) for key, runs in self.runs.items() for run in runs)
        return _table((key, similarity(self.gold, run)) for key, run in runs)

    def consistency(self) -> pd.DataFrame:
        """The similarity of each setting's runs to one another."""
        pairs = ((key, pair) for key, runs in self.runs.items() for pair in combinations(runs, 2))
        return _table((key, similarity(*pair)) for key, pair in pairs)

    def improvement(self) -> pd.DataFrame:
        """ICL's gain over the best prior at any k, in percent."""
        priors = [runs for key, runs in self.runs.items() if key[0] in (REFERENCE, PRIOR, UNIFORM)]
        best = np.max([_mean_similarity(runs, [self.gold]) for runs in priors], axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return _table(
                ((ICL, k), 100 * (similarity(self.gold, run) / best - 1))
                for k in self.shots
                for run in self.runs[ICL, k]
            )

    def pull(self) -> pd.DataFrame:
        """How much more ICL and retrieval resemble each prior than they resemble gold."""
        taught = [(key, runs) for key, runs in self.runs.items() if key[0] in (ICL, RETRIEVAL)]
        tables = {
            prior: _table(
                ((name, k), self._pull(run, (prior, 0 if prior == REFERENCE else k)))
                for (name, k), runs in taught
                for run in runs
            )
            for prior in PRIORS
            if prior in {name for name, _ in self.runs}
        }
        return pd.concat(tables, names=["prior", None]).reset_index(0).reset_index(drop=True)

    def proxy(self) -> pd.DataFrame:
        """A setting prompted with predicted labels, scored against those predictions."""
        return _table(
            ((variant.setting, variant.k), similarity(self.chosen[variant.source], labels))
            for variant, labels in self.chosen.items()
            if variant.setting in PROMPTED
        )

    def rivals(self) -> pd.DataFrame:
        """Each rival's score and pull: towards the Prior of the largest k, or else zero-shot."""
        prior = (PRIOR, max(self.shots)) if self.shots else (REFERENCE, 0)
        rows = [
            (name, similarity(self.gold, labels)[0], self._pull(labels, prior)[0])
            for (name, k), [labels, *_] in self.runs.items()
            if not k and name != REFERENCE
        ]
        return pd.DataFrame(rows, columns=["condition", "jaccard", "pull"])

    def similarity(self) -> pd.DataFrame:
        """The SCORES of every setting against every other, and gold."""
        named = {GOLD: [self.gold]}
        named |= {f"{name} k={k}" if k else name: runs for (name, k), runs in self.runs.items()}
        scores = {
            frozenset(pair): _mean_similarity(*(named[name] for name in pair))
            for pair in combinations_with_replacement(named, 2)
        }
        rows = [(*pair, *scores[frozenset(pair)]) for pair in product(named, repeat=2)]
        return pd.DataFrame(rows, columns=["setting", "other", *SCORES])

    def _pull(self, labels: Flags, prior: Setting) -> Floats:
        return _mean_similarity([labels], self.runs[prior]) - similarity(self.gold, labels)


def of_icl(pull: pd.DataFrame) -> pd.DataFrame:
    """The rows of the pull that the paper reports: of ICL, towards the Prior."""
    return pull[(pull["setting"] == ICL) & (pull["prior"] == PRIOR)]


def _table(scored: Iterable[tuple[Setting, Floats]]) -> pd.DataFrame:
    """A row for each setting, with the mean and standard deviation of its SCORES."""
    by_setting = defaultdict(list)
    for setting, scores in scored:
        by_setting[setting].append(scores)
    tables = {setting: pd.DataFrame(runs, columns=SCORES) for setting, runs in by_setting.items()}
    rows = [(*setting, *runs.mean(), *runs.std()) for setting, runs in tables.items()]
    return pd.DataFrame(rows, columns=["setting", "k", *SCORES, *(f"{s}_sd" for s in SCORES)])

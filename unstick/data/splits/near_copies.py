"""Near copies: texts that differ only by a retweet's prefix, a link or a word or so.

A Program that has seen one of them has seen them all, so they stay on one side of every split.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from unstick.data.splits.sampling import Indices, connected, linked, strata
from unstick.data.splits.similarity import LEAST_SIMILARITY, Sketches
from unstick.data.wording import counted, left_out
from unstick.objectives import Flags
from unstick.task import Task

# Closer pairs are joined first, so that copies are still found among the texts of one template.
SIMILARITIES = (1.0, 0.85, 0.7, LEAST_SIMILARITY)
# Larger shares would leave too few sets to split: of a label's rows, and of all rows for groups.
LARGEST_SET, LARGEST_GROUP = 1 / 8, 1 / 5
ALWAYS_SMALL = 4


@dataclass(frozen=True)
class NearCopies:
    """Each row's set of near copies, as a number. A row that has none is a set by itself."""

    sets: Indices
    #: The smaller sets of the rows that have the very same words.
    same_words: Indices
    #: The rows that resemble so many others that they are taken to fill in a template.
    templated: Flags

    @classmethod
    def among(cls, rows: pd.DataFrame, task: Task) -> Self:
        """Find the near copies among these rows."""
        sketches = Sketches.of(rows["text"].tolist())
        pairs, similarity = sketches.similar_pairs()
        sets = same_words = pd.factorize(sketches.whole)[0]
        labels, templated = strata(rows, task), np.zeros(len(rows), dtype=bool)
        for least in SIMILARITIES:
            joined = connected(same_words[pairs[similarity >= least]], len(rows))[same_words]
            templated = _too_large(joined, labels, LARGEST_SET) & _spans_several(joined, sets)
            sets = pd.factorize(np.where(templated, sets, len(rows) + joined))[0]
        return cls(sets, same_words, templated)


def find_near_copies(rows: pd.DataFrame, task: Task) -> tuple[pd.DataFrame, list[str]]:
    """The rows that can be used, with each one's set of near copies as `copies`, and notes."""
    found = NearCopies.among(rows, task)
    sets, templated = found.sets, found.templated
    if _chaining(rows, sets).mean() > 1 / 2:
        # What most groups have in common is a template too.
        sets, templated = found.same_words, templated | _spans_several(sets, found.same_words)

    notes = []
    if (copied := _spans_several(sets, pd.factorize(rows["text"])[0])).any():
        sizes = np.unique(sets[copied], return_counts=True)[1]
        notes.append(
            f"Found {copied.sum():,} near copies, in {counted(len(sizes), 'set')} of up to "
            f"{sizes.max():,}. Each set stays on one side of every split."
        )
    if templated.any():
        notes.append(
            f"{templated.sum():,} texts follow a template that is too common to keep on one side, "
            "so the figures hold only for texts of that form."
        )

    test = (rows["split"] == "test").to_numpy()
    leaked = ~test & np.isin(sets, sets[test])
    rows, sets, test = rows[~leaked], sets[~leaked], test[~leaked]
    chaining = _chaining(rows, sets)
    rows = rows.assign(copies=np.where(chaining, -1 - np.arange(len(rows)), sets))
    notes += left_out(leaked.sum(), "of training with a near copy in test")
    notes += left_out((chaining & ~test).sum(), "with a near copy in another group")
    return rows[~chaining | test].reset_index(drop=True), notes


def _chaining(rows: pd.DataFrame, sets: Indices) -> Flags:
    """The rows through which the data set's own groups would chain into one that is too large.

    Without them, each set of near copies there lies in a single group.
    """
    if (rows["group"] == rows["id"]).all():
        return np.zeros(len(rows), dtype=bool)
    groups = pd.factorize(rows["group"], sort=True)[0]
    joined = linked(groups, sets)
    home = pd.Series(groups).groupby(sets).transform("min").to_numpy()
    return np.asarray(_too_large(joined, np.zeros_like(joined), LARGEST_GROUP) & (groups != home))


def _too_large(sets: Indices, labels: Indices, share: float) -> Flags:
    held = pd.Series(sets).groupby([sets, labels]).transform("size").to_numpy()
    most = np.maximum(ALWAYS_SMALL, share * np.bincount(labels)[labels])
    return np.isin(sets, sets[held > most])


def _spans_several(sets: Indices, parts: Indices) -> Flags:
    return np.asarray(pd.Series(parts).groupby(sets).transform("nunique") > 1)

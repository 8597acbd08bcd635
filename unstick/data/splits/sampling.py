"""Stratified orders of rows. A sample is the start of an order, so smaller samples nest."""

import hashlib
import heapq
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from unstick.data.cells import normalised
from unstick.errors import UnstickError
from unstick.task import Task

type Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Sampler:
    """A stratified sampler of rows that keeps groups whole, whatever the order of the rows."""

    #: Its label, or the rarest of its labels. The rarest stratum is 0.
    stratum: Indices
    #: Rows that share a group, or are near copies, are one unit. Units are numbered by their hash.
    unit: Indices
    #: Its place among the rows, by the hash of its text.
    rank: Indices
    #: With two labels nothing can be measured without both, so even a small sample gets both.
    binary: bool

    @classmethod
    def of(cls, rows: pd.DataFrame, task: Task) -> Self:
        """`rows` has the columns of a Dataset, and `copies`."""
        texts = _hashes(normalised(rows["text"]))
        groups = _hashes(rows["group"]) if (rows["group"] != rows["id"]).any() else texts
        # A unit goes by one of its hashes. The smallest would favour large units as test rows.
        units = pd.Series(groups.byteswap()).groupby(linked(groups, rows["copies"]))
        names = units.transform("min").to_numpy().byteswap()
        ties = rows["id"].argsort().argsort()
        rank = np.lexsort((ties, texts)).argsort()
        return cls(strata(rows, task), np.unique(names, return_inverse=True)[1], rank, task.binary)

    def fixed_order(self, among: Indices) -> Indices:
        """The order in which rows become test rows: unit by unit, by hash. No seed changes it."""
        return self._interleave(among, self.unit[among], int(self.binary))

    def draw(self, among: Indices, size: int, rng: np.random.Generator) -> Indices:
        """A stratified random sample of `size` of these rows."""
        # Two of each label come first: one to search on, and one to validate on.
        among = among[self.rank[among].argsort()]
        return self._interleave(among, rng.permutation(len(among)), 2 * self.binary)[:size]

    def hold_out(self, among: Indices, share: float, rng: np.random.Generator) -> Indices:
        """A stratified validation set.

        Whole units, about `share` of the rows. Of two or more, some go and some stay.
        """
        found, units = np.unique(self.unit[among], return_inverse=True)
        if len(found) < 2:
            return among[:0]
        order = self._interleave(among, rng.permutation(len(found))[units], int(self.binary))
        ends = np.flatnonzero(np.diff(self.unit[order])) + 1
        return order[: ends[np.abs(ends - share * len(among)).argmin()]]

    def _interleave(self, among: Indices, turns: Indices, first: int) -> Indices:
        """Order the rows so that every start of the order has the strata in proportion.

        Rows with the same turn stay together. Each stratum's `first` turns precede all others.
        """
        rows = pd.DataFrame({"turn": turns, "stratum": self.stratum[among]})
        units = rows.groupby("turn")["stratum"].agg(stratum="min", rows="size")
        sizes = units.groupby("stratum")["rows"]
        # How far through its stratum the middle of each unit lies.
        place = (sizes.cumsum() - units["rows"] / 2) / sizes.transform("sum")
        place = place.where(sizes.cumcount() >= first, sizes.cumcount() - first)
        return among[np.lexsort((self.rank[among], turns, place.loc[turns].to_numpy()))]


def stratified_folds(stratum: Indices, unit: Indices, count: int) -> Indices:
    """Each row's fold. Stratum by stratum, the next unit goes to the smallest fold."""
    sizes = np.bincount(unit)
    rarest = pd.Series(stratum).groupby(unit).min().to_numpy()
    loads = [(0, fold) for fold in range(count)]
    assigned = np.empty(len(sizes), dtype=np.intp)
    for next_unit in np.lexsort((-sizes, rarest)):
        load, assigned[next_unit] = loads[0]
        heapq.heapreplace(loads, (load + sizes[next_unit], assigned[next_unit]))
    return assigned[unit]


def fold_numbers(rows: pd.DataFrame, task: Task, count: int, seed: int) -> Indices:
    """Stratified folds of an optimizer's training rows, which keep their groups whole."""
    units, groups = pd.factorize(rows.get("group", rows["text"]))
    if len(groups) < 2:
        raise UnstickError(f"{len(rows)} training rows are too few to hold some out.")
    shuffled = np.random.default_rng(seed).permutation(len(groups))[units]
    return stratified_folds(strata(rows, task), shuffled, count)


def _hashes(texts: pd.Series) -> NDArray[np.uint64]:
    """The first 64 bits of each SHA-256, which sort as the whole digests do."""
    digests = b"".join(hashlib.sha256(str(text).encode()).digest()[:8] for text in texts.tolist())
    return np.frombuffer(digests, dtype=">u8").astype(np.uint64)


def connected(pairs: Indices, count: int) -> Indices:
    """For each of `count` nodes, the number of the component that these edges put it in."""
    edges = coo_array((np.ones(len(pairs), dtype=bool), tuple(pairs.T)), shape=(count, count))
    return np.asarray(connected_components(edges, directed=False)[1], dtype=np.intp)


def linked(first: ArrayLike, second: ArrayLike) -> Indices:
    """A number for each row, which is the same for rows that share either value."""
    one, other = pd.factorize(first)[0], pd.factorize(second)[0]
    return np.asarray(connected(np.stack([one, len(one) + other], axis=1), 2 * len(one))[one])


def is_random(rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Which training rows were drawn at random, and so show how common each kind of text is."""
    return ~rows["added"].to_numpy(bool) if "added" in rows else np.ones(len(rows), dtype=bool)


def stratum_weights(labels: Indices, sample: Any) -> Any:
    """For each row of a sample, the weight that gives its stratum its size among all the rows."""
    here = labels[sample]
    return np.bincount(labels)[here] / np.bincount(here)[here]


def strata(rows: pd.DataFrame, task: Task) -> Indices:
    """Each row's stratum: its label, or its rarest one, numbered from the rarest."""
    chosen = task.encode(rows["gold"].tolist())
    by_name = np.argsort(task.names)
    rarest_first = by_name[chosen.sum(axis=0)[by_name].argsort(kind="stable")]
    return np.where(chosen.any(axis=1), chosen[:, rarest_first].argmax(axis=1), len(task.names))

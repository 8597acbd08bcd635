"""Per-label counts, and the corpus-level measures that are functions of them.

Every array may have leading axes, so one call measures many resamples or candidate rules.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from unstick.errors import UnstickError, unknown
from unstick.task import Task

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Counts:
    """The last axis of each array runs over the labels."""

    hits: Floats
    predicted: Floats
    actual: Floats
    rightly_off: Floats
    items: Floats
    multilabel: bool

    @classmethod
    def of(cls, tallies: Floats, multilabel: bool) -> "Counts":
        """From `tally`'s rows, summed or weighted over items."""
        hits, predicted, actual, rightly_off, items = np.split(tallies, 5, axis=-1)
        return cls(hits, predicted, actual, rightly_off, items, multilabel)


def tally(gold: Flags | Floats, chosen: Flags | Floats, valid: Flags | None = None) -> Floats:
    """What each item adds to the Counts. An invalid answer is right about no label.

    Probabilities in place of gold or chosen labels give the expected counts.
    """
    actual = gold.astype(float)
    answered = np.ones(gold.shape, dtype=bool) if valid is None else valid[:, None]
    on, off = chosen * answered, (1.0 - chosen) * answered
    return np.concatenate(
        [actual * on, on, actual, (1 - actual) * off, np.ones_like(actual)], axis=-1
    )


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Not a number where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(bottom > 0, top / bottom, np.nan)


def mean_of_known(values: Floats) -> Floats:
    return ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1).astype(float))


def accuracy(counts: Counts) -> Floats:
    """The share of items right; with several labels a text, of item and label pairs."""
    if counts.multilabel:
        return ratio((counts.hits + counts.rightly_off).sum(axis=-1), counts.items.sum(axis=-1))
    return ratio(counts.hits.sum(axis=-1), counts.items[..., 0])


def f1_by_label(counts: Counts) -> Floats:
    return ratio(2 * counts.hits, counts.predicted + counts.actual)


def macro_f1(counts: Counts) -> Floats:
    """The mean over the labels that occur, as gold or as predictions."""
    return mean_of_known(f1_by_label(counts))


def micro_f1(counts: Counts) -> Floats:
    return ratio(2 * counts.hits.sum(axis=-1), (counts.predicted + counts.actual).sum(axis=-1))


def kappa(counts: Counts) -> Floats:
    """Cohen's kappa; with several labels a text, its mean over the labels."""
    predicted, actual = counts.predicted / counts.items, counts.actual / counts.items
    if not counts.multilabel:
        chance = (predicted * actual).sum(axis=-1)
        return ratio(accuracy(counts) - chance, 1 - chance)
    chance = predicted * actual + (1 - predicted) * (1 - actual)
    agreed = (counts.hits + counts.rightly_off) / counts.items
    return mean_of_known(ratio(agreed - chance, 1 - chance))


def _label_f1(label: int, counts: Counts) -> Floats:
    return f1_by_label(counts)[..., label]


def _recall_at(least: float, label: int, counts: Counts) -> Floats:
    """Where precision falls short, the shortfall as a negative number, so a search can climb."""
    precision = np.nan_to_num(ratio(counts.hits, counts.predicted)[..., label])
    return np.where(
        precision >= least, ratio(counts.hits, counts.actual)[..., label], precision - least
    )


MEASURES = {"macro-f1": macro_f1, "micro-f1": micro_f1, "accuracy": accuracy, "kappa": kappa}


@dataclass(frozen=True)
class Objective:
    """What decision rules, optimizers and the choice of a winner aim at. Higher is better."""

    name: str = "macro-f1"
    measure: Callable[[Counts], Floats] = macro_f1
    multilabel: bool = False

    @classmethod
    def parse(cls, name: str, task: Task) -> "Objective":
        """`f1` and `recall@P` are about the first label, unless `:LABEL` follows."""
        if name in MEASURES:
            return cls(name, MEASURES[name], task.multilabel)
        form = re.fullmatch(r"(?:f1|recall@(\d*\.?\d+))(?::(.+))?", name)
        if not form:
            raise unknown("objective", name, [*MEASURES, "f1:LABEL", "recall@PRECISION:LABEL"])
        label = form[2] or task.names[0]
        if label not in task.labels:
            raise unknown("label", label, task.names)
        column = task.names.index(label)
        if form[1] is None:
            return cls(name, partial(_label_f1, column), task.multilabel)
        if not 0 < float(form[1]) <= 1:
            raise UnstickError(f"The precision in {name!r} must be above 0 and at most 1.")
        return cls(name, partial(_recall_at, float(form[1]), column), task.multilabel)

    def __call__(self, tallies: Floats) -> Floats:
        """Its value for summed tallies. Where it is undefined, that is 0."""
        return np.nan_to_num(self.measure(Counts.of(tallies, self.multilabel)))

    def value(self, gold: Flags | Floats, chosen: Flags, valid: Flags | None = None) -> float:
        return float(self(tally(gold, chosen, valid).sum(axis=0)))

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

type Floats = NDArray[np.float64]
type Flags = NDArray[np.bool_]
#: How many counts `tally` has for each label.
COUNTS_A_LABEL = 6
WEIGHTED_KAPPA = "weighted-kappa"


@dataclass(frozen=True)
class Counts:
    """The last axis of each array runs over the labels."""

    hits: Floats
    predicted: Floats
    actual: Floats
    rightly_off: Floats
    items: Floats
    #: For the items of each gold label, the squared steps along the scale to their answers.
    squared_error: Floats
    multilabel: bool

    @classmethod
    def of(cls, tallies: Floats, multilabel: bool) -> Counts:
        """From `tally`'s rows, summed or weighted over items."""
        hits, predicted, actual, off, items, error = np.split(tallies, COUNTS_A_LABEL, axis=-1)
        return cls(hits, predicted, actual, off, items, error, multilabel)


def tally(gold: Flags | Floats, chosen: Flags | Floats, valid: Flags | None = None) -> Floats:
    """What each item adds to the Counts. An invalid answer is right about no label.

    Probabilities in place of gold or chosen labels give the expected counts.
    """
    actual = gold.astype(float)
    answered = np.ones(gold.shape, dtype=bool) if valid is None else valid[:, None]
    on, off = chosen * answered, (1.0 - chosen) * answered
    error = actual * _squared_steps(on.astype(float))
    return np.concatenate(
        [actual * on, on, actual, (1 - actual) * off, np.ones_like(actual), error], axis=-1
    )


def _squared_steps(answers: Floats) -> Floats:
    """From each label to an answer with these chances. No answer is as far as can be."""
    steps = np.arange(answers.shape[-1], dtype=float)
    given, mean, square = ((answers @ steps**power)[..., None] for power in range(3))
    farthest = np.maximum(steps, steps[::-1]) ** 2
    return np.asarray(given * steps**2 - 2 * mean * steps + square + (1 - given) * farthest)


def ratio(top: NDArray[np.number], bottom: NDArray[np.number]) -> Floats:
    """Not a number where there is nothing to divide by."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient = np.divide(top, bottom, dtype=np.float64)
    return np.where(bottom > 0, quotient, np.nan)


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


def weighted_kappa(counts: Counts) -> Floats:
    """Cohen's kappa with quadratic weights, for labels that are the steps of a scale."""
    by_chance = counts.actual * _squared_steps(counts.predicted / counts.items)
    return 1 - ratio(counts.squared_error.sum(axis=-1), by_chance.sum(axis=-1))


def _label_f1(label: int, counts: Counts) -> Floats:
    return f1_by_label(counts)[..., label]


def _recall_at(least: float, label: int, counts: Counts) -> Floats:
    """Where precision falls short, the shortfall as a negative number, so a search can climb."""
    precision = np.nan_to_num(ratio(counts.hits, counts.predicted)[..., label])
    return np.where(
        precision >= least, ratio(counts.hits, counts.actual)[..., label], precision - least
    )


MEASURES = {"macro-f1": macro_f1, "micro-f1": micro_f1, "accuracy": accuracy, "kappa": kappa}
MEASURES[WEIGHTED_KAPPA] = weighted_kappa


def _of_label(name: str, task: Task) -> Callable[[Counts], Floats]:
    """`f1` and `recall@P` are about the first label, unless `:LABEL` follows."""
    form = re.fullmatch(r"(?:f1|recall@(\d*\.?\d+))(?::(.+))?", name)
    if not form:
        raise unknown("objective", name, [*MEASURES, "f1:LABEL", "recall@PRECISION:LABEL"])
    label = form[2] or task.names[0]
    if label not in task.labels:
        raise unknown("label", label, task.names)
    column = task.names.index(label)
    if form[1] is None:
        return partial(_label_f1, column)
    if not 0 < float(form[1]) <= 1:
        raise UnstickError(f"The precision in {name!r} must be above 0 and at most 1.")
    return partial(_recall_at, float(form[1]), column)


@dataclass(frozen=True)
class Objective:
    """What decision rules, optimizers and the choice of a winner aim at. Higher is better."""

    name: str = "macro-f1"
    measure: Callable[[Counts], Floats] = macro_f1
    multilabel: bool = False
    ordered: bool = False

    @classmethod
    def parse(cls, name: str | None, task: Task) -> Objective:
        """No name means macro-F1, or weighted kappa on an ordered scale."""
        name = name or (WEIGHTED_KAPPA if task.ordered else "macro-f1")
        if name == WEIGHTED_KAPPA and not task.ordered:
            raise UnstickError(f"{name} needs a scale. Set ordered = true in the task file.")
        return cls(name, MEASURES.get(name) or _of_label(name, task), task.multilabel, task.ordered)

    def __call__(self, tallies: Floats) -> Floats:
        """Its value for summed tallies. Where it is undefined, that is 0."""
        return np.nan_to_num(self.measure(Counts.of(tallies, self.multilabel)))

    def value(self, gold: Flags | Floats, chosen: Flags, valid: Flags | None = None) -> float:
        return float(self(tally(gold, chosen, valid).sum(axis=0)))

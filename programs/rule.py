"""The decision rule: from label probabilities to labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from unstick.objectives import Flags, Floats, Objective, tally
from unstick.task import Task

FLOOR = 1e-12
PASSES = 3
MOST_CUTS = 2000
FULLY_SEARCHED_LABELS = 16


@dataclass(frozen=True)
class Rule:
    """A decision rule: it adds a shift to each label's log-probability, and takes the highest.

    With two labels that is a threshold. With several labels a text, the shift goes on each label's
    log-odds, and every label above zero is on. No shifts means the Model's own answer.

    On an `ordered` scale, a label's position times the expected position takes the place of its
    log-probability. The differences between neighbours' shifts are then cut points on that score.
    """

    multilabel: bool = False
    shifts: tuple[float, ...] = ()
    ordered: bool = False

    @classmethod
    def stored(cls, task: Task, shifts: Sequence[float]) -> Rule:
        return cls(task.multilabel, tuple(shifts), task.ordered and any(shifts))

    def margins(self, probabilities: Floats) -> Floats:
        scores = _scores(probabilities, self.multilabel, self.ordered)
        return np.asarray(scores + np.array(self.shifts or 0.0))

    def adjust(self, probabilities: Floats) -> Floats:
        """The probabilities with the shifts applied. Cut points leave them as they are."""
        if self.ordered:
            return probabilities
        margins = self.margins(probabilities)
        return np.asarray(expit(margins) if self.multilabel else softmax(margins, axis=1))

    def gaps(self, probabilities: Floats) -> Floats:
        """How far each item is from getting another answer, in log-odds or steps of a scale."""
        margins = self.margins(probabilities)
        if self.multilabel:
            return np.asarray(np.abs(margins).min(axis=1))
        return np.asarray(np.ptp(np.sort(margins, axis=1)[:, -2:], axis=1))

    def choose(self, probabilities: Floats, nudges: Floats | float = 0.0) -> Flags:
        """A row for each item, with no label on where the probabilities are missing."""
        return _choose(self.margins(probabilities) + nudges, self.multilabel)

    @classmethod
    def fit(
        cls,
        probabilities: Floats,
        gold: Flags | Floats,
        objective: Objective,
        weights: Floats | None = None,
    ) -> Rule:
        """Move one label's shift at a time to where the objective is highest on these rows."""
        known = np.isfinite(probabilities).all(axis=1)
        multilabel, gold = objective.multilabel, gold[known]
        scores = _scores(probabilities[known], multilabel, objective.ordered)
        weight = np.ones(len(gold)) if weights is None else weights[known]
        if not len(gold):
            return cls(multilabel)

        def tallies(chosen: Flags, rows: Any = slice(None)) -> Floats:
            return tally(gold[rows], chosen) * weight[rows, None]

        def total(shifts: Floats) -> Floats:
            return np.asarray(tallies(_choose(scores + shifts, multilabel)).sum(axis=0))

        labels = gold.shape[1]
        free = [0] if labels == 2 and not multilabel else np.flatnonzero(gold.any(axis=0))
        starts = [np.zeros(labels)]
        if objective.ordered:
            starts = _starting_cuts(scores[:, 1], np.average(gold, axis=0, weights=weight))
        elif labels > 2 and not multilabel:
            # One shift at a time cannot undo a bias that many labels share, but this start can.
            starts.append(np.log(gold.mean(axis=0) + 1 / len(gold)) - scores.mean(axis=0))
        shifts = max(starts, key=lambda start: float(objective(total(start))))
        # Among hundreds of labels, trying every item for each would take minutes.
        reach = np.maximum(len(gold) * FULLY_SEARCHED_LABELS / labels, 4 * gold.sum(axis=0) + 20)
        for _ in range(PASSES):
            before, now = shifts.copy(), total(shifts)
            for label in map(int, free):
                step, now = _best_step(
                    scores + shifts, label, int(reach[label]), now, tallies, objective
                )
                shifts[label] += step
            if np.array_equal(before, shifts):
                break
        return cls(multilabel, tuple(shifts.tolist()), objective.ordered)


def _starting_cuts(expected: Floats, shares: Floats) -> list[Floats]:
    """The shifts that cut halfway between the steps, and those that give each its true share."""
    halfway = np.arange(len(shares) - 1) + 0.5
    by_share = np.quantile(expected, shares.cumsum()[:-1].clip(max=1))
    return [-np.cumsum([0, *cuts]) for cuts in (halfway, by_share)]


def _scores(probabilities: Floats, multilabel: bool, ordered: bool) -> Floats:
    if ordered:
        steps = np.arange(probabilities.shape[1], dtype=np.float64)
        return np.outer(probabilities @ steps, steps)
    bounded = np.clip(probabilities, FLOOR, 1 - FLOOR)
    return np.asarray(logit(bounded) if multilabel else np.log(bounded))


def _choose(scores: Floats, multilabel: bool) -> Flags:
    if multilabel:
        return scores > 0
    highest = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    return np.asarray(highest & np.isfinite(scores))


def _best_step(
    scores: Floats,
    label: int,
    reach: int,
    now: Floats,
    tallies: Callable[[Flags, Any], Floats],
    objective: Objective,
) -> tuple[float, Floats]:
    """The change in a label's shift, and the summed tallies that then take the place of `now`.

    Raising the shift hands the label the items one by one, so every cut is a running sum. Up to
    `reach` more than it has are tried.
    """
    multilabel = objective.multilabel
    without = scores.copy()
    without[:, label] = -np.inf
    margin = scores[:, label] - (0 if multilabel else without.max(axis=1))
    order = np.argsort(-margin)[: (margin >= 0).sum() + reach]
    margin, off = margin[order], _choose(without[order], multilabel)
    on = off.copy() if multilabel else np.zeros_like(off)
    on[:, label] = True

    lacking = tallies(off, order)
    base = now + (lacking - tallies(_choose(scores[order], multilabel), order)).sum(axis=0)
    cuts = np.flatnonzero(margin[:-1] - margin[1:] > 1e-9)
    cuts = cuts[:: len(cuts) // MOST_CUTS + 1]
    # Rounded, so that a count that is subtracted away is exactly 0.
    totals = (base + np.cumsum(tallies(on, order) - lacking, axis=0)[cuts]).round(9)
    values = objective(totals)
    if not len(cuts) or values.max() <= objective(now) + 1e-9:
        return 0.0, now
    steps = -(margin[cuts] + margin[cuts + 1]) / 2
    best = np.where(values >= values.max() - 1e-12, np.abs(steps), np.inf).argmin()
    return float(steps[best]), totals[best]

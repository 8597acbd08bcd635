"""The decision rule: from label probabilities to labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

from unstick.programs.counts import Flags, Floats, Objective, tally

FLOOR = 1e-12
PASSES = 3
MOST_CUTS = 2000


@dataclass(frozen=True)
class Rule:
    """Adds a shift to each label's log-probability, then takes the highest.

    With two labels that is a threshold. With several labels a text, the shift goes on each label's
    log-odds, and every label above zero is on. No shifts means the Model's own answer.
    """

    multilabel: bool = False
    shifts: tuple[float, ...] = ()

    def adjust(self, probabilities: Floats) -> Floats:
        scores = _scores(probabilities, self.multilabel) + np.array(self.shifts or 0.0)
        return np.asarray(expit(scores) if self.multilabel else softmax(scores, axis=1))

    def choose(self, probabilities: Floats) -> Flags:
        """A row for each item, with no label on where the probabilities are missing."""
        scores = _scores(probabilities, self.multilabel) + np.array(self.shifts or 0.0)
        return _choose(scores, self.multilabel)

    @classmethod
    def fit(cls, probabilities: Floats, gold: Flags, objective: Objective) -> "Rule":
        """Move one label's shift at a time to where the objective is highest on these rows."""
        known = np.isfinite(probabilities).all(axis=1)
        multilabel, gold = objective.multilabel, gold[known]
        scores = _scores(probabilities[known], multilabel)
        if not len(gold):
            return cls(multilabel)

        def value(shifts: Floats) -> float:
            return objective.value(gold, _choose(scores + shifts, multilabel))

        labels = gold.shape[1]
        free = [0] if labels == 2 and not multilabel else np.flatnonzero(gold.any(axis=0))
        starts = [np.zeros(labels)]
        if labels > 2 and not multilabel:
            # One shift at a time cannot undo a bias that many labels share, but this start can.
            starts.append(np.log(gold.mean(axis=0) + 1 / len(gold)) - scores.mean(axis=0))
        shifts = max(starts, key=value)
        for _ in range(PASSES):
            before = shifts.copy()
            for label in free:
                shifts[label] += _best_step(scores + shifts, gold, int(label), objective)
            if np.array_equal(before, shifts):
                break
        return cls(multilabel, tuple(shifts.tolist()))


def _scores(probabilities: Floats, multilabel: bool) -> Floats:
    bounded = np.clip(probabilities, FLOOR, 1 - FLOOR)
    return np.asarray(logit(bounded) if multilabel else np.log(bounded))


def _choose(scores: Floats, multilabel: bool) -> Flags:
    if multilabel:
        return scores > 0
    highest = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    return np.asarray(highest & np.isfinite(scores))


def _best_step(scores: Floats, gold: Flags, label: int, objective: Objective) -> float:
    """Raising a label's shift hands it the items one by one, so every cut is a running sum."""
    multilabel = objective.multilabel
    without = scores.copy()
    without[:, label] = -np.inf
    margin = scores[:, label] - (0 if multilabel else without.max(axis=1))
    off = _choose(without, multilabel)
    on = off.copy() if multilabel else np.zeros_like(off)
    on[:, label] = True

    order = np.argsort(-margin)
    margin = margin[order]
    base = tally(gold, off)
    changes = np.cumsum((tally(gold, on) - base)[order], axis=0)
    cuts = np.flatnonzero(margin[:-1] - margin[1:] > 1e-9)
    cuts = cuts[:: len(cuts) // MOST_CUTS + 1]
    now = objective.value(gold, _choose(scores, multilabel))
    values = objective(base.sum(axis=0) + changes[cuts])
    if not len(cuts) or values.max() <= now + 1e-12:
        return 0.0
    steps = -(margin[cuts] + margin[cuts + 1]) / 2
    return float(min(steps[values >= values.max() - 1e-12], key=abs))

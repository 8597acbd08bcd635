"""A Condition's standing: whether its answers say anything about the items at all."""

from enum import StrEnum

import numpy as np

from unstick.evaluation.uncertainty import ALPHA
from unstick.objectives import Floats, Objective
from unstick.programs.predictions import Outcome

SHUFFLES = 1000
# A constant Condition gives another answer to at most this share of the items, and to at most
# that share of those that call for one. The second spares a good model of a rare label.
OTHER_ANSWERS, OTHER_ANSWERS_DUE = 0.05, 0.1


class Standing(StrEnum):
    """How a Condition stands against guessing. The values are shown and stored."""

    UNANSWERED = "mostly unanswered"
    CONSTANT = "constant"
    GUESSING = "no better than guessing"
    INFORMATIVE = "beats guessing"


def standing(outcome: Outcome, majority: Outcome, objective: Objective) -> Standing:
    """The Standing. To beat guessing is to beat the majority class and one's answers shuffled."""
    if outcome.valid.mean() < 0.5:
        return Standing.UNANSWERED
    if _is_constant(outcome):
        return Standing.CONSTANT
    own, floor = (objective(side.tallies.sum(axis=0)) for side in (outcome, majority))
    if own <= floor or _p_of_guessing(outcome) >= ALPHA / 2:
        return Standing.GUESSING
    return Standing.INFORMATIVE


def _is_constant(outcome: Outcome) -> bool:
    answers, counts = np.unique(outcome.chosen[outcome.valid], axis=0, return_counts=True)
    others = 1 - counts.max() / counts.sum()
    due = (outcome.gold[outcome.valid] != answers[counts.argmax()]).any(axis=1).mean()
    return bool(others <= min(OTHER_ANSWERS, OTHER_ANSWERS_DUE * due))


def _p_of_guessing(outcome: Outcome) -> float:
    """A one-sided permutation test of the agreement of the valid answers with the gold labels."""
    sides = [labels[outcome.valid] for labels in (outcome.gold, outcome.chosen)]
    gold, chosen = (labels - labels.mean(axis=0) for labels in sides)
    (golds, of_gold), (answers, of_answer) = (
        np.unique(labels, axis=0, return_inverse=True) for labels in (gold, chosen)
    )
    agreement, rng = golds @ answers.T, np.random.default_rng(0)
    shuffled = np.array(
        [agreement[of_gold, rng.permutation(of_answer)].sum() for _ in range(SHUFFLES)]
    )
    # Labels and answers that both go by group agree by chance more often (Moulton's factor).
    groups = outcome.groups[outcome.valid]
    size = (np.bincount(groups) ** 2).sum() / len(groups)
    effect = 1 + _alikeness(gold, groups) * _alikeness(chosen, groups) / max(size - 1, 1e-9)
    observed = (gold * chosen).sum() / np.sqrt(effect)
    return float(((shuffled >= observed - 1e-9).sum() + 1) / (SHUFFLES + 1))


def _alikeness(centred: Floats, groups: np.ndarray) -> float:
    """The correlation within groups, times the number of an item's fellows."""
    sums = np.zeros((groups.max() + 1, centred.shape[1]))
    np.add.at(sums, groups, centred)
    return max(float((sums**2).sum() / max((centred**2).sum(), 1e-9)) - 1, 0.0)

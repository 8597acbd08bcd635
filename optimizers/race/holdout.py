"""The held-out rows on which a race sets one prompt against another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from unstick.objectives import Flags, Floats, Objective, tally
from unstick.optimizers.panel.stacking import Stack, calibrate
from unstick.optimizers.race.mining import is_about
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule

# The priority of a row that the start gets right for sure. One that it gets wrong has 1 more.
LEAST_PRIORITY = 0.1


class Sample(NamedTuple):
    """Some of the held-out rows, and how many rows each stands for."""

    positions: Sequence[int]
    weights: Floats


class Comparison(NamedTuple):
    """A candidate against its rival on a Sample, each with its bias removed."""

    rows: int
    #: The candidate's objective.
    score: float
    #: The share by which it lowers the log loss, and that share's standard error.
    gain: float
    error: float
    fixed: int
    broken: int

    def chance_above(self, gain: float) -> float:
        return float(stdtr(max(self.rows - 2, 1), (self.gain - gain) / (self.error + 1e-9)))


class Holdout:
    """Rows that no rule or example is drawn from.

    A change shows on the rows that are wrong or near the cut, so these are sampled first, and
    weights restore the whole (priority sampling: Duffield, Lund and Thorup 2007).
    """

    def __init__(
        self, rows: pd.DataFrame, start: PromptProgram, objective: Objective, seed: int
    ) -> None:
        self.rows, self.objective = rows, objective
        self._gold = start.task.encode(rows["gold"])
        misses = np.abs(self._gold - calibrated(start, rows).probabilities).max(axis=1)
        self._priorities = LEAST_PRIORITY + misses
        self._lots = 1 - np.random.default_rng(seed).random(len(rows))

    def sample(self, size: int, rule: str = "") -> Sample:
        """A larger sample holds every smaller one. The rows that a rule is about come early."""
        about = is_about(rule, list(self.rows["text"]))
        priorities = np.where(about, LEAST_PRIORITY + 1, self._priorities)
        keys = priorities / self._lots
        order = np.argsort(-keys)
        first_left_out = keys[order[size]] if size < len(order) else 0.0
        weights = np.maximum(1, first_left_out / priorities[order[:size]])
        return Sample(order[:size].tolist(), weights / weights.mean())

    def compare(self, candidate: PromptProgram, rival: PromptProgram, sample: Sample) -> Comparison:
        """By log loss, which finds a gain on far fewer rows than right and wrong do."""
        (at, weights), gold = sample, self._gold[sample.positions]
        ours, theirs = (calibrated(own, self.rows.iloc[at], weights) for own in (candidate, rival))
        gains = (theirs.losses - ours.losses) / np.mean(weights * theirs.losses)
        gain = np.mean(weights * gains)
        error = np.linalg.norm(weights * (gains - gain)) / len(gold)
        now, before = (decisions(own, self.objective, weights) for own in (ours, theirs))
        score = self.objective(weights @ tally(gold, now))
        right, was_right = ((chosen == gold).all(axis=1) for chosen in (now, before))
        changes = int((right & ~was_right).sum()), int((~right & was_right).sum())
        return Comparison(len(gold), float(score), float(gain), float(error), *changes)

    def rule(self, program: PromptProgram, sample: Sample) -> Rule:
        probabilities = program.score(self.rows.iloc[sample.positions]).probabilities
        return Rule.fit(probabilities, self._gold[sample.positions], self.objective, sample.weights)


def calibrated(program: PromptProgram, rows: pd.DataFrame, weights: Floats | None = None) -> Stack:
    """Its probabilities with their bias and scale fitted to these rows."""
    task = program.task
    return calibrate(program.score(rows), task.encode(rows["gold"]), task.multilabel, weights)


def decisions(fitted: Stack, objective: Objective, weights: Floats | None = None) -> Flags:
    """The labels, under the rule that is best by the calibrated probabilities themselves."""
    probabilities = fitted.probabilities
    return Rule.fit(probabilities, probabilities, objective, weights).choose(probabilities)

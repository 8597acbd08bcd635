"""Scores a DSPy optimizer's candidates as the verdict would: on the objective, without bias."""

import threading
from dataclasses import dataclass
from typing import Any

import dspy
import numpy as np
import pandas as pd
from dspy.utils.callback import BaseCallback

from unstick.objectives import Floats, Objective, tally
from unstick.optimizers.guard import escaping
from unstick.programs.examples import interleaved
from unstick.programs.program import Trial
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule
from unstick.task import Task

# A rule is fitted only on so many rows for each label. Up to MOST_ADDED are added to reach that.
ROWS_A_LABEL, FEWEST_ROWS, MOST_ADDED = 8, 24, 64
STEP = 1e-3


@dataclass(frozen=True)
class Candidate:
    """A prompt's rule, its summed tallies on the rows that it last ran on, and their weights."""

    rule: Rule
    totals: Floats
    weights: dict[str, float]
    rows: int


class Judge(BaseCallback):  # type: ignore[misc]
    """A callback that fits each candidate's rule before DSPy calls it, and a metric to go with it.

    DSPy calls a program one example at a time. The Judge scores the whole batch first, so that
    DSPy finds each answer in the cache.
    """

    def __init__(self, task: Task, objective: Objective, rows: pd.DataFrame) -> None:
        self.task, self.objective, self.trials = task, objective, list[Trial]()
        self._shares = rows["gold"].map(_key).value_counts(normalize=True)
        needed = ROWS_A_LABEL * len(task.labels)
        count = needed if FEWEST_ROWS < needed <= MOST_ADDED else FEWEST_ROWS
        self._spare = interleaved(rows, task)[:count]
        self._candidates: dict[str, Candidate] = {}
        self._batch: list[Any] = []
        self._lock = threading.Lock()

    def on_evaluate_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self._batch = inputs.get("devset") or instance.devset

    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if dspy.settings.caller_modules or not isinstance(instance, PromptProgram):
            return
        with self._lock, escaping():
            batch, self._batch, prompt = self._batch, [], instance.describe()
            if batch or prompt not in self._candidates:
                self._candidates[prompt] = self._judge(instance, prompt, batch)
            self._program, self._current = instance, self._candidates[prompt]
            instance.rule = self._current.rule

    def metric(self, example: Any, prediction: Any, trace: Any = None) -> float:
        """The candidate's objective, plus this answer's influence on it.

        DSPy averages a metric over examples, which cannot give an F1. But influences add up to
        zero, so the mean of this one is the objective.
        """
        interface, candidate = self._program.interface, self._current
        row, label = interface.rows([example]), interface.label(prediction[interface.output])
        gold, chosen = self.task.encode(row["gold"]), self.task.encode([label])
        if trace is not None:
            # DSPy is asking whether this answer may become an example.
            return label is not None and np.array_equal(gold, chosen)
        own = tally(gold, chosen, np.array([label is not None]))[0]
        weight = candidate.weights.get(_key(row["gold"][0]), 1 / candidate.rows)
        value = self.objective(candidate.totals)
        moved = self.objective(candidate.totals + STEP * weight * own)
        return float(value + candidate.rows * (moved - value) / STEP)

    def _judge(self, program: PromptProgram, prompt: str, batch: list[Any]) -> Candidate:
        rows = program.interface.rows(batch)
        if len(rows) < len(self._spare):
            rows = pd.concat([rows, self._spare]).drop_duplicates(["text", "beside"])
            rows = rows[: len(self._spare)].reset_index(drop=True)
        scores, gold = program.score(rows), self.task.encode(rows["gold"])
        kinds = rows["gold"].map(_key)
        # The labels take turns in DSPy's rows. Weights restore their true shares.
        weights = (kinds.map(self._shares).fillna(0) / kinds.map(kinds.value_counts())).to_numpy()
        rule = Rule(self.task.multilabel)
        if len(rows) >= ROWS_A_LABEL * len(self.task.labels):
            rule = Rule.fit(scores.probabilities, gold, self.objective, weights)
        totals = weights @ tally(gold, rule.choose(scores.probabilities), scores.valid)
        self.trials.append(Trial(prompt, float(self.objective(totals)), len(rows)))
        return Candidate(rule, totals, dict(zip(kinds, weights, strict=True)), len(rows))


def _key(gold: Any) -> str:
    return gold if isinstance(gold, str) else str(sorted(gold))

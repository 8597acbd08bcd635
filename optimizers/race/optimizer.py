"""`race`: a prompt search that drops weak candidates early, as successive halving does."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import optuna
import pandas as pd

from unstick.data.splits.sampling import fold_numbers
from unstick.errors import UnstickError
from unstick.models.usage import Meter
from unstick.objectives import Objective
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.race.evaluation_set import EvaluationSet
from unstick.optimizers.race.space import Space, example_sets
from unstick.optimizers.setup import SEARCH_CALLS, Setup
from unstick.optimizers.teleprompter import Optimizer, finished
from unstick.programs.examples import as_examples
from unstick.programs.program import Trial
from unstick.programs.prompted import PromptProgram

LEAST_CALLS = 100
INSTRUCTIONS = 5
# Shares of the budget: the first rung, which doubles twice; and the final check, for each side.
FIRST_RUNG, CHECK = 0.035, 0.12
RUNGS = 3
TIE = 0.005
CHANCE_TO_REPLACE = 2 / 3


def race(setup: Setup) -> PromptProgram:
    optimizer = Race(seed=setup.seed, budget=SEARCH_CALLS[setup.effort], proposer=setup.proposer)
    start = own if (own := setup.student()).has_one_predictor else setup.prompt()
    return optimizer.fit(start, setup.searchable, setup.objective)


class Race(Optimizer):
    """Searches the instruction, the answer words, the layout and the examples.

    Choose it when the result must be one prompt that can be pasted anywhere. It keeps the starting
    prompt unless a candidate beats it on rows that the search did not use. The Program comes with
    its decision rule fitted: `Race(budget=500).compile(dspy.Predict(Rate), trainset=examples)`.

    Args:
        objective: What to aim at, such as "macro-f1", "kappa" or "f1:toxic".
        seed: Varies the search.
        budget: The most labelling calls to make.
        proposer: A `dspy.LM` to write instructions. By default the student's, if it can write.
    """

    def __init__(
        self,
        objective: str = "macro-f1",
        seed: int = 0,
        budget: int = SEARCH_CALLS["light"],
        proposer: Any = None,
    ) -> None:
        if budget < LEAST_CALLS:
            raise UnstickError(f"A race needs a budget of at least {LEAST_CALLS} calls.")
        super().__init__(objective, seed)
        self.budget, self.proposer = budget, proposer

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> PromptProgram:
        self.require(start, start.has_one_predictor, "a module with one predictor")
        held = fold_numbers(rows, start.task, 3, self.seed) == 0
        search_set = EvaluationSet(rows[~held], start.task, objective)
        holdout = EvaluationSet(rows[held], start.task, objective)
        checked = min(len(holdout.rows), int(CHECK * self.budget))
        proposer = Proposer.choose(self.proposer, start.model)
        shown = as_examples(search_set.rows[:20])
        proposals = proposer.propose(start, start.as_own(shown), INSTRUCTIONS, self.seed)

        with start.model.metered(Meter()) as meter:
            # Examples come from the start of the search set, and candidates run on the rest of it.
            pool = min(len(search_set.rows) // 4, int(FIRST_RUNG * self.budget))
            space = Space(start, proposals.instructions[0], self._examples(start, search_set, pool))
            search_set = EvaluationSet(search_set.rows[pool:], start.task, objective)
            calls = self.budget - 2 * checked
            search = _Search(space, search_set, self._rungs(search_set), meter, calls)
            search.run(self.seed)

            found, notes = search.leader(), [*proposals.notes]
            if (
                found is not start
                and holdout.chance_ahead(found, start, checked) < CHANCE_TO_REPLACE
            ):
                found = start
                notes.append(f"Its best candidate did not hold its lead on {checked} unseen rows.")
            rule = search_set.rule(found, search.rungs[-1])
        return finished(start, found, search.trials, proposals.proposer, *notes).with_rule(rule)

    def _rungs(self, search_set: EvaluationSet) -> list[int]:
        lengths = (int(FIRST_RUNG * self.budget) * 2**step for step in range(RUNGS))
        return sorted({min(length, len(search_set.rows)) for length in lengths})

    def _examples(
        self, start: PromptProgram, search_set: EvaluationSet, pool: int
    ) -> dict[str, list[object]]:
        if not pool:
            return {}
        probabilities = start.score(search_set.rows[:pool]).probabilities
        adjusted = search_set.rule(start, pool).adjust(probabilities)
        return example_sets(start, search_set.rows[:pool], adjusted)


@dataclass
class _Search:
    """The search. Optuna picks candidates, and each goes up a rung only while it leads."""

    space: Space
    search_set: EvaluationSet
    rungs: list[int]
    meter: Meter
    calls: int
    trials: list[Trial] = field(default_factory=list)
    tried: dict[str, float] = field(default_factory=dict)
    finishers: list[PromptProgram] = field(default_factory=list)

    def run(self, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        first = self.space.single_changes
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=len(first))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for parameters in first:
            study.enqueue_trial(parameters)
        self.finishers.append(self.space.start)
        self._score(self.space.start, self.rungs[-1])
        self.tried[self.space.start.describe()] = 0.0
        # A repeated candidate costs nothing, so the number of trials needs a bound of its own.
        for _ in range(2 * self.calls // self.rungs[0]):
            if self.meter.answers + self.rungs[0] > self.calls:
                break
            trial = study.ask()
            candidate = self.space.suggest(trial)
            if not candidate.fits:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                continue
            if candidate.describe() not in self.tried:
                self.tried[candidate.describe()] = self._lead_over_start(candidate)
            study.tell(trial, self.tried[candidate.describe()])

    def leader(self) -> PromptProgram:
        """Of those that ran on all rows, the shortest prompt that ties with the best."""
        values = [self.search_set.value(program, self.rungs[-1]) for program in self.finishers]
        tied = compress(self.finishers, (value >= max(values) - TIE for value in values))
        return min(tied, key=lambda program: len(program.describe()))

    def _score(self, candidate: PromptProgram, rows: int) -> float:
        score = self.search_set.value(candidate, rows)
        self.trials.append(Trial(candidate.describe(), score, rows))
        return score

    def _lead_over_start(self, candidate: PromptProgram) -> float:
        leader, lead, done = self.leader(), 0.0, 0
        for length in self.rungs:
            if self.meter.answers + length - done > self.calls:
                return lead
            value, done = self._score(candidate, length), length
            lead = value - self.search_set.value(self.space.start, length)
            if length < self.rungs[-1] and value < self.search_set.value(leader, length):
                return lead
        self.finishers.append(candidate)
        return lead

"""Candidates run over the same rows, and those that fall behind are dropped early."""

from dataclasses import dataclass, field

import optuna
import pandas as pd

from unstick.optimizers.effort import SEARCH_CALLS
from unstick.optimizers.finish import finished
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.race.space import Space, example_sets
from unstick.optimizers.race.track import Track
from unstick.optimizers.setup import Setup
from unstick.optimizers.teleprompter import Optimizer
from unstick.programs.counts import Objective
from unstick.programs.errors import UnstickError
from unstick.programs.examples import as_examples, fold_numbers
from unstick.programs.models.usage import Meter
from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram

LEAST_CALLS = 100
INSTRUCTIONS = 5
# Shares of the budget: the first stretch, which doubles twice; and the final check, for each side.
FIRST_STRETCH, CHECK = 0.035, 0.12
STRETCHES = 3
TIE = 0.005
CHANCE_TO_REPLACE = 2 / 3


def race(setup: Setup) -> PromptProgram:
    optimizer = Race(seed=setup.seed, budget=SEARCH_CALLS[setup.effort], proposer=setup.proposer)
    return optimizer.fit(setup.prompt(), setup.searchable, setup.objective)


class Race(Optimizer):
    """Searches the instruction, the answer words, the layout and the examples.

    Choose it when the result must be one prompt that can be pasted anywhere. It makes at most
    `budget` labelling calls, and keeps the starting prompt unless a candidate beats it on rows
    that the search did not use. The Program comes with its decision rule fitted.
    """

    def __init__(
        self,
        objective: str = "macro-f1",
        seed: int = 0,
        budget: int = SEARCH_CALLS["light"],
        proposer: Proposer | None = None,
    ) -> None:
        if budget < LEAST_CALLS:
            raise UnstickError(f"A race needs a budget of at least {LEAST_CALLS} calls.")
        super().__init__(objective, seed)
        self.budget, self.proposer = budget, proposer or Proposer()

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> PromptProgram:
        held = fold_numbers(rows, start.task, 3, self.seed) == 0
        track, check = (Track(rows[part], start.task, objective) for part in (~held, held))
        checked = min(len(check.rows), int(CHECK * self.budget))
        instructions = self.proposer.propose(
            start, as_examples(track.rows[:20]), INSTRUCTIONS, self.seed
        )

        with start.model.metered(Meter()) as meter:
            # Examples come from the start of the track, and candidates run on the rest of it.
            pool = min(len(track.rows) // 4, int(FIRST_STRETCH * self.budget))
            space = Space(start, instructions, self._examples(start, track, pool))
            track = Track(track.rows[pool:], start.task, objective)
            heats = _Heats(space, track, self._stretches(track), meter, self.budget - 2 * checked)
            heats.run(self.seed)

            found, notes = heats.leader(), []
            if found is not start and check.chance_ahead(found, start, checked) < CHANCE_TO_REPLACE:
                found = start
                notes.append(f"Its best candidate did not hold its lead on {checked} unseen rows.")
            rule = track.rule(found, heats.stretches[-1])
        search = Search(tuple(heats.scores), len(heats.tried), self.proposer.name, tuple(notes))
        return finished(start, found, search).with_rule(rule)

    def _stretches(self, track: Track) -> list[int]:
        lengths = (int(FIRST_STRETCH * self.budget) * 2**step for step in range(STRETCHES))
        return sorted({min(length, len(track.rows)) for length in lengths})

    def _examples(self, start: PromptProgram, track: Track, pool: int) -> dict[str, list[object]]:
        if not pool:
            return {}
        probabilities = start.score(track.rows[:pool]).probabilities
        return example_sets(start, track.rows[:pool], track.rule(start, pool).adjust(probabilities))


@dataclass
class _Heats:
    """Optuna picks the candidates. Each runs on only while it is ahead of the best so far."""

    space: Space
    track: Track
    stretches: list[int]
    meter: Meter
    calls: int
    scores: list[float] = field(default_factory=list)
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
        self.scores.append(self.track.value(self.space.start, self.stretches[-1]))
        self.tried[self.space.start.describe()] = 0.0
        # A repeated candidate costs nothing, so the number of trials needs a bound of its own.
        for _ in range(2 * self.calls // self.stretches[0]):
            if self.meter.answers + self.stretches[0] > self.calls:
                break
            trial = study.ask()
            candidate = self.space.suggest(trial)
            if not candidate.fits:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                continue
            if candidate.describe() not in self.tried:
                self.tried[candidate.describe()] = self._lead_over_start(candidate)
                self.scores.append(self.scores[0] + self.tried[candidate.describe()])
            study.tell(trial, self.tried[candidate.describe()])

    def leader(self) -> PromptProgram:
        """Of those that ran the whole track, the shortest prompt that ties with the best."""
        values = [self.track.value(program, self.stretches[-1]) for program in self.finishers]
        tied = [
            p for p, value in zip(self.finishers, values, strict=True) if value >= max(values) - TIE
        ]
        return min(tied, key=lambda program: len(program.describe()))

    def _lead_over_start(self, candidate: PromptProgram) -> float:
        leader, lead, done = self.leader(), 0.0, 0
        for length in self.stretches:
            if self.meter.answers + length - done > self.calls:
                return lead
            value, done = self.track.value(candidate, length), length
            lead = value - self.track.value(self.space.start, length)
            if length < self.stretches[-1] and value < self.track.value(leader, length):
                return lead
        self.finishers.append(candidate)
        return lead

"""`race`: adds rules and examples to a prompt one at a time, and keeps those that help."""

import math
from collections.abc import Iterable
from typing import Any

import optuna
import pandas as pd

from unstick.data.splits.sampling import fold_numbers
from unstick.data.wording import counted
from unstick.errors import UnstickError
from unstick.models.usage import Meter
from unstick.objectives import Objective
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.race.changes import OWN, Change, Changes
from unstick.optimizers.race.holdout import Comparison, Holdout
from unstick.optimizers.setup import RACE_CALLS, Setup
from unstick.optimizers.teleprompter import Optimizer, finished
from unstick.programs.program import RuleTrial, Trial
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.window import fixed_tokens

LEAST_CALLS, LEAST_HELD_OUT = 100, 10
# Shares of the budget: for the start on the rows that changes are drawn from, for the start on the
# held-out rows, and the most for one candidate.
DRAWN, HELD_OUT, CANDIDATE = 0.16, 0.19, 0.1
RUNGS = 3
# The chance of a gain below which a candidate is pruned, and those with which it stays. Examples
# seldom do harm, as other changes may.
PRUNE_BELOW, TO_KEEP, TO_KEEP_EXAMPLES = 0.3, 0.8, 0.6
# The share of the log loss that any change must gain, and that each doubling of the prompt must:
# where tokens are free, and where they are billed.
LEAST_GAIN, FREE_PRICE, BILLED_PRICE = 0.005, 0.005, 0.03
NO_WRITER = "No model wrote rules for it. --proposer names one that can."


def race(setup: Setup) -> PromptProgram:
    optimizer = Race(seed=setup.seed, budget=RACE_CALLS[setup.effort], proposer=setup.proposer)
    start = own if (own := setup.student()).has_one_predictor else setup.prompt()
    return optimizer.fit(start, setup.searchable, setup.objective)


class Race(Optimizer):
    """Learns the rules that a codebook left out, and how many examples to show.

    Choose it when the result must be one prompt that a person can read and paste anywhere. A change
    stays only if it helps on rows that it was not drawn from. The Program comes with its decision
    rule fitted: `Race().compile(dspy.Predict(Rate), trainset=examples)`.

    Args:
        objective: What to aim at, such as "macro-f1", "kappa" or "f1:toxic".
        seed: Varies the search.
        budget: The most labelling calls to make.
        proposer: A `dspy.LM` to write rules. By default the student's, if it can write.
    """

    def __init__(
        self,
        objective: str = "macro-f1",
        seed: int = 0,
        budget: int = RACE_CALLS["light"],
        proposer: Any = None,
    ) -> None:
        if budget < LEAST_CALLS:
            raise UnstickError(f"A race needs a budget of at least {LEAST_CALLS} calls.")
        super().__init__(objective, seed)
        self.budget, self.proposer = budget, proposer

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> PromptProgram:
        self.require(start, start.has_one_predictor, "a module with one predictor")
        rows = rows[~start.shows(rows)].sample(frac=1, random_state=self.seed)
        held = fold_numbers(rows, start.task, 3, self.seed) == 0
        if held.sum() < LEAST_HELD_OUT:
            return finished(start, start, [], "", "There are too few rows to check a change on.")
        writer = Proposer.choose(self.proposer, start.model).model
        drawn, held_out, most = (int(part * self.budget) for part in (DRAWN, HELD_OUT, CANDIDATE))

        with start.model.metered(Meter()) as meter:
            changes = Changes(start, rows[~held], objective, drawn, self.seed)
            holdout = Holdout(rows[held][:held_out], start, objective, self.seed)
            climb = _Climb(start, holdout, most, meter)
            # Examples make every later call longer, so the many come last, on calls kept for them.
            before_examples = self.budget - 2 * most
            if not start.model.can_write:
                climb.try_each(changes.forms(), before_examples)
            climb.try_each(changes.few_examples(), before_examples)
            climb.try_each(changes.rules(climb.best, writer), before_examples)
            climb.try_each(changes.many_examples(), self.budget)
            rule = holdout.rule(climb.best, climb.best_sample)

        notes = [
            *_on_rules(climb.rules, climb.untried_rules, start.task.rules),
            *([] if writer else [NO_WRITER]),
        ]
        proposer = writer.name if writer else ""
        found = finished(start, climb.best, climb.trials, proposer, *notes, rules=climb.rules)
        return found.with_rule(rule)


class _Climb:
    """Hill climbing. A candidate runs on growing samples, until Optuna's pruner stops it."""

    def __init__(self, start: PromptProgram, holdout: Holdout, most: int, meter: Meter) -> None:
        self.best, self.best_sample = start, holdout.sample(len(holdout.rows))
        self._holdout, self._meter = holdout, meter
        sizes = (math.ceil(most * step / RUNGS) for step in range(1, RUNGS + 1))
        self._rungs = sorted({min(max(size, LEAST_HELD_OUT), len(holdout.rows)) for size in sizes})
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        pruner = optuna.pruners.ThresholdPruner(lower=PRUNE_BELOW)
        self._study = optuna.create_study(direction="maximize", pruner=pruner)
        own = holdout.compare(start, start, self.best_sample)
        self.trials = [Trial(start.describe(), own.score, own.rows)]
        self.rules: list[RuleTrial] = []
        self.untried_rules = 0

    def try_each(self, changes: Iterable[Change], calls: int) -> None:
        """As many as there are calls for. Those that were made already count too."""
        for change in changes:
            # The best prompt so far may have to answer the rows that a rule is about, too.
            if self._meter.answers + self._most_calls(change) > calls:
                self.untried_rules += bool(change.rule)
                continue
            candidate = change.apply(self.best)
            if candidate.fits and candidate.describe() not in {t.prompt for t in self.trials}:
                self._try(change, candidate)

    def _most_calls(self, change: Change) -> int:
        rows = self._holdout.sample(self._rungs[-1], change.rule).positions
        return len(rows) + len({*rows} - {*self.best_sample.positions})

    def _try(self, change: Change, candidate: PromptProgram) -> None:
        trial, price = self._study.ask(), _price(candidate, self.best)
        for size in self._rungs:
            sample = self._holdout.sample(size, change.rule)
            result = self._holdout.compare(candidate, self.best, sample)
            trial.report(chance := result.chance_above(price), size)
            if trial.should_prune():
                self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            self._study.tell(trial, chance)
        adds_examples = candidate.predict.demos != self.best.predict.demos
        if kept := chance >= (TO_KEEP_EXAMPLES if adds_examples else TO_KEEP):
            self.best, self.best_sample = candidate, sample
        self.trials.append(Trial(candidate.describe(), result.score, result.rows))
        if change.rule:
            self.rules.append(_rule_trial(change, kept, result))


def _price(candidate: PromptProgram, rival: PromptProgram) -> float:
    """The gain that makes up for a longer prompt."""
    model = candidate.model
    ours, theirs = (fixed_tokens(own.fitted_prompt, model) for own in (candidate, rival))
    price = FREE_PRICE if model.is_free else BILLED_PRICE
    return LEAST_GAIN + price * max(math.log2(ours / theirs), 0)


def _rule_trial(change: Change, kept: bool, result: Comparison) -> RuleTrial:
    return RuleTrial(
        change.rule, change.source, kept, result.rows, result.fixed, result.broken, result.gain
    )


def _on_rules(tried: list[RuleTrial], untried: int, own: list[str]) -> list[str]:
    notes = [f"It kept {sum(r.kept for r in tried)} of the {counted(len(tried), 'rule')} it tried."]
    if untried:
        notes.append(f"Its calls ran out before {counted(untried, 'other')}: raise --effort.")
    if own:
        helped = sum(trial.kept for trial in tried if trial.source == OWN)
        notes.append(f"Of your {counted(len(own), 'rule')}, {helped} helped.")
    return notes if tried or untried else []

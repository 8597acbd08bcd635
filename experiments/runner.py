"""The runner that all Studies share: Condition -> Program -> Predictions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from unstick.experiments.conditions import Condition, Setup
from unstick.experiments.data.dataset import CODER
from unstick.experiments.data.splits import Plan
from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Usage
from unstick.programs.predictions import Scores
from unstick.programs.program import Program, as_items
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule
from unstick.tracking.findings import REFERENCE, THRESHOLD

FIRST_LOOK = 32
ITEM_COLUMNS = ("id", "text", "gold", "group", "count", "disputed")


@dataclass(frozen=True)
class Fitted:
    """A final Program, and its score on the training rows that no optimizer searched on."""

    program: Program
    validation: float


@dataclass(frozen=True)
class Entry:
    """One row of the results: a Condition on a Model, as it answers or with its rule fitted."""

    name: str
    condition: Condition
    setup: Setup
    #: One for each split.
    fits: list[Fitted]
    predictions: pd.DataFrame
    #: What its Condition took in all, in its search, and on the test items.
    usage: Usage = field(default_factory=Usage)
    search_usage: Usage = field(default_factory=Usage)
    test_usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0

    @property
    def validation(self) -> float:
        return float(np.mean([fit.validation for fit in self.fits]))


def run_condition(condition: Condition, setup: Setup, plan: Plan) -> list[Entry]:
    """The whole procedure inside each split, with the test predictions pooled."""
    started, model = time.perf_counter(), setup.model
    at_start, searching, testing = model.usage.snapshot(), Usage(), Usage()
    fits: dict[str, list[Fitted]] = {}
    predictions: dict[str, list[pd.DataFrame]] = {}
    for fold, split in enumerate(plan.splits):
        here = replace(setup, train=split.train)
        before = model.usage.snapshot()
        program = condition.build(here)
        searching += model.usage.since(before)
        variants = finish(condition, program, here)
        before = model.usage.snapshot()
        scores = program.score(split.test)
        testing += model.usage.since(before)
        for name, fitted in variants.items():
            fits.setdefault(name, []).append(fitted)
            decided = scores.decide(setup.task, fitted.program.rule)
            predictions.setdefault(name, []).append(
                beside_items(split.test, decided).assign(fold=fold)
            )
    spent = (model.usage.since(at_start), searching, testing, time.perf_counter() - started)
    return [
        Entry(name, condition, setup, fits[name], pd.concat(parts, ignore_index=True), *spent)
        for name, parts in predictions.items()
    ]


def final_program(entry: Entry, plan: Plan) -> Program:
    """The Program to ship. After cross-validation it is fitted again, on all rows."""
    if len(plan.splits) == 1:
        return entry.fits[0].program
    setup = replace(entry.setup, train=plan.final)
    return finish(entry.condition, entry.condition.build(setup), setup)[entry.name].program


def finish(condition: Condition, program: Program, setup: Setup) -> dict[str, Fitted]:
    """A prompt as it answers and with a fitted rule; a trained Program with its own rule."""
    train, objective = setup.train, setup.objective
    gold, held = setup.task.encode(train["gold"]), train["validation"].to_numpy()

    def validate(rule: Rule, scores: Scores) -> float:
        return objective.value(
            gold[held], rule.choose(scores.probabilities[held]), scores.valid[held]
        )

    if program.search.out_of_fold is not None:
        return {
            condition.name: Fitted(
                program, validate(Rule(objective.multilabel), Scores.of(program.search.out_of_fold))
            )
        }

    if condition.name == REFERENCE:
        _check_answers(program.score(train[:FIRST_LOOK]), condition, setup)
    scores = program.score(train)
    _check_answers(scores, condition, setup)
    unseen = ~_shown_as_examples(program, train)

    def fit(rows: np.ndarray) -> Rule:
        return Rule.fit(scores.probabilities[rows], gold[rows], objective)

    # The rule that is validated has not seen the validation rows. The one that ships has.
    return {
        condition.name: Fitted(program, validate(program.rule, scores)),
        condition.name + THRESHOLD: Fitted(
            program.with_rule(fit(unseen)), validate(fit(unseen & ~held), scores)
        ),
    }


def beside_items(rows: pd.DataFrame, decided: pd.DataFrame) -> pd.DataFrame:
    columns: Sequence[str] = [c for c in rows if c in ITEM_COLUMNS or c.startswith(CODER)]
    return rows[columns].reset_index(drop=True).join(decided.reset_index(drop=True))


def _shown_as_examples(program: Program, rows: pd.DataFrame) -> np.ndarray:
    examples = program.prompt.examples if isinstance(program, PromptProgram) else ()
    shown = {example.item for example in examples}
    return np.array([item in shown for item in as_items(rows)])


def _check_answers(scores: Scores, condition: Condition, setup: Setup) -> None:
    """Stop where the Model mostly fails. Another prompt's unreadable answers are just its result."""
    bad = ~scores.valid if condition.name == REFERENCE else scores.status == "failed"
    if bad.mean() > 0.5:
        status = pd.Series(scores.status[bad]).mode()[0]
        example = setup.model.last_invalid
        raise UnstickError(
            f"{setup.model.name} gave no usable answer to {bad.sum()} of {len(bad)} texts under "
            f"{condition.name} (mostly {status})." + (f" One reply: {example!r}" if example else "")
        )

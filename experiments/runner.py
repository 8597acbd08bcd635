"""The runner that all Studies share: Condition -> Program -> Predictions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unstick.experiments.conditions import Condition
from unstick.experiments.data.dataset import CODER
from unstick.experiments.data.splits import Plan
from unstick.experiments.data.wording import counted
from unstick.optimizers.setup import Setup
from unstick.programs.checks import check_answers
from unstick.programs.models.usage import Meter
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
    usage: Meter
    search_usage: Meter
    test_usage: Meter
    seconds: float

    @property
    def validation(self) -> float:
        return float(np.mean([fit.validation for fit in self.fits]))


def run_condition(condition: Condition, setup: Setup, plan: Plan) -> list[Entry]:
    """The whole procedure inside each split, with the test predictions pooled."""
    started, model = time.perf_counter(), setup.model
    whole, searching, testing = Meter(), Meter(), Meter()
    fits: dict[str, list[Fitted]] = {}
    predictions: dict[str, list[pd.DataFrame]] = {}
    for fold, split in enumerate(plan.splits):
        here = _screened(condition, replace(setup, train=split.train))
        with model.metered(whole):
            with model.metered(searching):
                program = _build(condition, here)
            variants = finish(condition, program, here)
            for name, fitted in variants.items():
                with model.metered(testing):
                    scores = fitted.program.score(split.test)
                _check(scores, condition, setup)
                fits.setdefault(name, []).append(fitted)
                decided = beside_items(split.test, fitted.program.decide(scores))
                predictions.setdefault(name, []).append(decided.assign(fold=fold))
    spent = (whole, searching, testing, time.perf_counter() - started)
    return [
        Entry(name, condition, setup, fits[name], pd.concat(parts, ignore_index=True), *spent)
        for name, parts in predictions.items()
    ]


def final_program(entry: Entry, plan: Plan) -> Program:
    """The Program to ship. After cross-validation it is fitted again, on all rows."""
    if len(plan.splits) == 1:
        return entry.fits[0].program
    setup = _screened(entry.condition, replace(entry.setup, train=plan.final))
    return finish(entry.condition, _build(entry.condition, setup), setup)[entry.name].program


def finish(condition: Condition, program: Program, setup: Setup) -> dict[str, Fitted]:
    """A prompt as it answers and with a fitted rule; a trained Program with its own rule."""
    if not condition.fits_rule:
        return {condition.name: Fitted(program, np.nan)}
    train, objective = setup.train, setup.objective
    gold, held = setup.task.encode(train["gold"]), train["validation"].to_numpy()

    def validate(rule: Rule, scores: Scores) -> float:
        return objective.value(
            gold[held], rule.choose(scores.probabilities, scores.nudges)[held], scores.valid[held]
        )

    if program.search.out_of_fold is not None:
        return {condition.name: Fitted(program, validate(program.rule, program.search.out_of_fold))}

    if condition.name == REFERENCE:
        check_answers(program.score(train[:FIRST_LOOK]).status, setup.model, condition.name)
    scores = program.score(train)
    _check(scores, condition, setup)
    own = Rule(objective.multilabel)
    unseen = ~_shown_as_examples(program, train)

    def fit(rows: np.ndarray) -> Rule:
        return Rule.fit(scores.probabilities[rows], gold[rows], objective)

    # The rule that is validated has not seen the validation rows. The one that ships has.
    return {
        condition.name: Fitted(program.with_rule(own), validate(own, scores)),
        condition.name + THRESHOLD: Fitted(
            program.with_rule(fit(unseen)), validate(fit(unseen & ~held), scores)
        ),
    }


def beside_items(rows: pd.DataFrame, decided: pd.DataFrame) -> pd.DataFrame:
    columns: Sequence[str] = [c for c in rows if c in ITEM_COLUMNS or c.startswith(CODER)]
    return rows[columns].reset_index(drop=True).join(decided.reset_index(drop=True))


def _screened(condition: Condition, setup: Setup) -> Setup:
    """Mark the rows that the Model refuses. As examples, they would block every prompt."""
    while setup.model.may_refuse and not condition.fixed and condition.calls_an_item:
        # Where rules are fitted, zero-shot has answered every row already.
        rows = setup.searchable
        if not condition.fits_rule:
            rows = rows[_shown_as_examples(condition.typical(setup), rows)]
        blocked = np.isin(setup.prompt(definition=False).score(rows).status, ["refused", "failed"])
        if not blocked.any():
            break
        setup = replace(setup, blocked=setup.blocked | set(rows["text"][blocked]))
    return setup


def _build(condition: Condition, setup: Setup) -> Program:
    program = condition.build(setup)
    if setup.blocked and isinstance(program, PromptProgram):
        note = (
            f"The model refuses {counted(len(setup.blocked), 'training text')}, so examples were "
            "drawn from the others."
        )
        program.search = replace(program.search, notes=(*program.search.notes, note))
    return program


def _shown_as_examples(program: Program, rows: pd.DataFrame) -> np.ndarray:
    examples = program.examples if isinstance(program, PromptProgram) else ()
    shown = {example.item for example in examples}
    return np.array([item in shown for item in as_items(rows)], dtype=bool)


def _check(scores: Scores, condition: Condition, setup: Setup) -> None:
    """That a prompt gets unreadable answers is a result. That the Model fails is not."""
    tolerated = (scores.status != "failed") & (condition.name != REFERENCE)
    check_answers(np.where(tolerated, "ok", scores.status), setup.model, condition.name)

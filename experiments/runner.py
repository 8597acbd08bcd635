"""The runner that all Studies share: Condition -> Program -> Predictions."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unstick.data.dataset import CODER
from unstick.data.splits.plan import Plan
from unstick.data.splits.sampling import is_random, strata, stratum_weights
from unstick.data.wording import counted
from unstick.errors import UnstickError
from unstick.evaluation.keys import REFERENCE
from unstick.experiments.conditions import Condition
from unstick.models.readability import check_answers
from unstick.models.usage import Meter
from unstick.optimizers.setup import Setup
from unstick.programs.predictions import Scores
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule

FIRST_LOOK = 32
ITEM_COLUMNS = ("id", "text", "gold", "group", "count", "disputed")


@dataclass(frozen=True)
class Fitted:
    """A final Program, and its score on the training rows that no optimizer searched on."""

    program: Program
    validation: float
    #: For the training rows. Only those that it is out of sample for are valid.
    training: Scores


@dataclass(frozen=True)
class ConditionResult:
    """One row of the results: a Condition on a Model, as it answers or with its rule fitted."""

    threshold: bool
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
    #: The Program to ship. If it was asked for after cross-validation, it is fitted on all rows.
    final: Fitted

    @property
    def program(self) -> Program:
        return self.final.program

    @property
    def validation(self) -> float:
        return float(np.mean([fit.validation for fit in self.fits]))


def run_condition(
    condition: Condition, setup: Setup, plan: Plan, to_ship: bool = False
) -> list[ConditionResult]:
    """The whole procedure inside each split, with the test predictions pooled."""
    started, model = time.perf_counter(), setup.model
    whole, searching, testing = Meter(), Meter(), Meter()
    fits: dict[bool, list[Fitted]] = {}
    predictions: dict[bool, list[pd.DataFrame]] = {}
    for fold, split in enumerate(plan.splits):
        here = _screened(condition, replace(setup, train=split.train))
        with model.metered(whole):
            with model.metered(searching):
                program = _build(condition, here)
            _check_unseen(condition, program, here, split.test)
            variants = finish(condition, program, here)
            for threshold, fitted in variants.items():
                with model.metered(testing):
                    scores = fitted.program.score(split.test)
                _check(scores, condition, setup)
                fits.setdefault(threshold, []).append(fitted)
                decided = beside_items(split.test, fitted.program.decide(scores))
                predictions.setdefault(threshold, []).append(decided.assign(fold=fold))
    final = {threshold: own[0] for threshold, own in fits.items()}
    if to_ship and len(plan.splits) > 1:
        with model.metered(whole):
            here = _screened(condition, replace(setup, train=plan.final))
            final = finish(condition, _build(condition, here), here)
    spent = (whole, searching, testing, time.perf_counter() - started)
    pooled = {rule: pd.concat(parts, ignore_index=True) for rule, parts in predictions.items()}
    return [
        ConditionResult(t, condition, setup, fits[t], pooled[t], *spent, final[t]) for t in fits
    ]


def finish(condition: Condition, program: Program, setup: Setup) -> dict[bool, Fitted]:
    """The Program without and with an added threshold. A trained one has only its own rule."""
    if not condition.fits_rule:
        return {
            False: Fitted(program, np.nan, Scores.blank(len(setup.train), len(setup.task.labels)))
        }
    train, objective = setup.train, setup.objective
    gold, held = setup.task.encode(train["gold"]), train["validation"].to_numpy()

    def validate(rule: Rule, scores: Scores) -> float:
        chosen = rule.choose(scores.probabilities, scores.nudges)
        return objective.value(gold[held], chosen[held], scores.valid[held])

    if (out_of_fold := program.search.out_of_fold) is not None:
        return {False: Fitted(program, validate(program.rule, out_of_fold), out_of_fold)}

    scored, scores = setup.rule_rows, Scores.blank(len(train), len(setup.task.labels))
    if condition.name == REFERENCE:
        check_answers(program.score(train[scored][:FIRST_LOOK]).status, setup.model, condition.name)
    scores.place(scored, answered := program.score(train[scored]))
    _check(answered, condition, setup)
    own, labels = Rule(objective.multilabel), strata(train, setup.task)
    random = is_random(train)
    unseen = scored & ~program.shows(train)

    def fit(rows: np.ndarray) -> Rule:
        weights = stratum_weights(labels[random], rows[random])
        return Rule.fit(scores.probabilities[rows], gold[rows], objective, weights)

    # The rule that is validated has not seen the validation rows. The one that ships has.
    validations = validate(own, scores), validate(fit(unseen & ~held), scores)
    rules = own, fit(unseen)
    scores.status[~unseen] = "empty"
    return {
        threshold: Fitted(program.with_rule(rules[threshold]), validations[threshold], scores)
        for threshold in (False, True)
    }


def beside_items(rows: pd.DataFrame, decided: pd.DataFrame) -> pd.DataFrame:
    columns: Sequence[str] = [c for c in rows if c in ITEM_COLUMNS or c.startswith(CODER)]
    return rows[columns].reset_index(drop=True).join(decided.reset_index(drop=True))


def _screened(condition: Condition, setup: Setup) -> Setup:
    """Mark the rows that the Model refuses. As examples, they would block every prompt."""
    while setup.model.may_refuse and not condition.fixed and condition.uses_model:
        # Where rules are fitted, zero-shot is asked about most of these rows anyway.
        rows, bare = setup.searchable, setup.prompt(definition=False)
        if not condition.fits_rule:
            typical: Any = condition.typical(setup)
            rows, bare = rows[typical.shows(rows)], typical.varied(examples=())
        blocked = np.isin(bare.score(rows).status, ["refused", "failed"])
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


def _check(scores: Scores, condition: Condition, setup: Setup) -> None:
    """That a prompt gets unreadable answers is a result. That the Model fails is not."""
    tolerated = (scores.status != "failed") & (condition.name not in (REFERENCE, *setup.modules))
    check_answers(np.where(tolerated, "ok", scores.status), setup.model, condition.name)


def _check_unseen(condition: Condition, program: Program, setup: Setup, test: pd.DataFrame) -> None:
    """A user's module may come with demos from the very rows that it is tested on."""
    if condition.name in setup.modules and len(seen := test["text"][program.shows(test)]):
        raise UnstickError(
            f"The module {condition.name} has {counted(len(seen), 'test text')} among its demos, "
            f"such as {seen.iloc[0][:60]!r}. Remove its demos' rows from the data."
        )

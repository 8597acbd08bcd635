"""Fitting a Panel: its questions, its combination, and when it needs the Model at all."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unstick.data.splits.sampling import fold_numbers
from unstick.errors import UnstickError
from unstick.evaluation.uncertainty import share
from unstick.objectives import Flags, Floats, Objective
from unstick.optimizers.panel.questions import choose_questions
from unstick.optimizers.panel.stacking import (
    MOST_RIDGE_ROWS,
    Evidence,
    Stack,
    fit_ridge,
    stack,
    standardised,
)
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.setup import Setup
from unstick.optimizers.teleprompter import Optimizer
from unstick.programs.handwritten import hand_written
from unstick.programs.items import as_items
from unstick.programs.predictions import Scores, right_decisions
from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule
from unstick.programs.trained.features import TextFeatures, ask
from unstick.programs.trained.panel import (
    DEFINED,
    PLAIN,
    Contribution,
    Panel,
    Policy,
    zero_shot_nudges,
)
from unstick.programs.trained.readout import Block
from unstick.task import Task

FOLDS = 5
# What the objective may be expected to lose by not asking the Model about every item.
TOLERANCE = 0.005
NEVER_OVERRULE = 200.0
RIDGE, RIDGE_WITH_STATES = "ridge on embeddings and n-grams", "ridge with the hidden states"


def panel(setup: Setup) -> Panel:
    optimizer = PanelOptimizer(
        seed=setup.seed, max_corruption=setup.max_corruption, proposer=setup.proposer
    )
    return optimizer.fit(setup.prompt(), setup.train, setup.objective)


class PanelOptimizer(Optimizer):
    """Trains a small classifier on the Model's answers, sentence embeddings and n-grams.

    Choose it when the best labels matter more than having one prompt:
    `PanelOptimizer().compile(dspy.Predict(Rate), trainset=examples)`.

    Args:
        objective: What to aim at, such as "macro-f1", "kappa" or "f1:toxic".
        seed: Varies the folds.
        max_corruption: The share of zero-shot's right answers that it may break, out of fold.
        proposer: A `dspy.LM` to suggest further questions. By default the student's.
    """

    def __init__(
        self,
        objective: str = "macro-f1",
        seed: int = 0,
        max_corruption: float | None = None,
        proposer: Any = None,
    ) -> None:
        check_bound(max_corruption)
        super().__init__(objective, seed)
        self.max_corruption, self.proposer = max_corruption, proposer

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> Panel:
        self.require(start, start.is_lone, "a lone dspy.Predict")
        task, model, items = start.task, start.model, as_items(rows)
        gold, folds = task.encode(rows["gold"]), fold_numbers(rows, task, FOLDS, self.seed)
        features = TextFeatures.fit(items)
        cheap = features(items)
        sources = {RIDGE: fit_ridge(cheap, gold, folds)}
        classifier = stack(sources, gold, task.multilabel)

        questions = {PLAIN: hand_written(task, model)}
        if start.prompt != questions[PLAIN].prompt:
            questions[DEFINED] = start
        with_state = tuple(questions) if model.layers else ()
        blocks: dict[str, Block] = {}
        answers = {}
        for name, question in questions.items():
            more, answers[name] = ask(name, question, items, name in with_state)
            blocks |= more
            sources[name] = standardised(f"answer {name}", more[f"answer {name}"])
        trusted = list(questions)
        if states := {name: block for name, block in blocks.items() if name.startswith("state")}:
            sources[RIDGE_WITH_STATES] = fit_ridge(cheap | states, gold, folds)

        # The questions are chosen away from the validation rows, which choose among Conditions.
        open_ = ~rows.get("validation", pd.Series(False, rows.index)).to_numpy(bool)
        known = np.hstack([sources[name].scores for name in trusted])
        wrong = (Rule(task.multilabel).choose(answers[PLAIN].probabilities) != gold).any(axis=1)
        writer = Proposer.choose(self.proposer, model).model or model
        for question in choose_questions(start, rows[open_], known[open_], wrong[open_], writer):
            name = question.instruction
            questions[name] = question
            sources[name] = fit_ridge(ask(name, question, items, state=False)[0], gold, folds)

        combiner = stack(sources, gold, task.multilabel, trusted)
        kept = {name: q for name, q in questions.items() if name in {*trusted, *combiner.weights}}
        combined, plain = combiner.probabilities, answers[PLAIN]
        # Expected counts under calibrated probabilities give a steadier cut than the labels do.
        rule = Rule.fit(combined, combined, objective)
        if self.max_corruption is None:
            policy, mixed = _fit_cascade(classifier.probabilities, combined, rule, objective)
            out_of_fold = Scores.of(mixed)
        else:
            bonus = _least_bonus(self.max_corruption, combined, plain, gold, rule)
            policy = Policy(zero_shot_bonus=bonus)
            out_of_fold = replace(Scores.of(combined), nudges=zero_shot_nudges(plain, bonus, rule))
        contributions = _contributions(combiner, sources, gold, task, trusted)
        policy = replace(policy, with_state=with_state, contributions=contributions)

        parts = classifier.readout, kept, combiner.readout, policy
        panel = Panel(task, model, start.interface, features, *parts).with_rule(rule)
        lost = features.unreadable_out_of_fold(items, folds)
        panel.leave_to_model(out_of_fold, lost, items, answers)
        notes = [f"It asks the model about {policy.asked_share:.0%} of the texts."]
        if policy.zero_shot_bonus == NEVER_OVERRULE:
            notes.append("So few rows cannot vouch for the bound: it never overrules zero-shot.")
        if len(rows) > MOST_RIDGE_ROWS:
            notes.append(f"Its ridge uses {MOST_RIDGE_ROWS:,} of the training rows.")
        panel.search = Search(notes=tuple(notes), out_of_fold=out_of_fold)
        return panel


def check_bound(max_corruption: float | None) -> None:
    if max_corruption is not None and not 0 <= max_corruption <= 1:
        raise UnstickError(f"--max-corruption is a share from 0 to 1, not {max_corruption}.")


def _contributions(
    combiner: Stack, sources: dict[str, Evidence], gold: Flags, task: Task, trusted: list[str]
) -> tuple[Contribution, ...]:
    def loss_without(left_out: str) -> float:
        rest = {name: source for name, source in sources.items() if name != left_out}
        return stack(rest, gold, task.multilabel, trusted).loss - combiner.loss

    return tuple(
        Contribution(name, combiner.weights.get(name, 0.0), loss_without(name)) for name in sources
    )


def _fit_cascade(
    classifier: Floats, combiner: Floats, rule: Rule, objective: Objective
) -> tuple[Policy, Floats]:
    """The narrowest margin within which asking the Model is about as good as always asking."""
    # So few rows could hide the loss of one item in that many, so with 200 or fewer it always asks.
    least = objective.value(combiner, rule.choose(combiner)) - TOLERANCE + 1 / len(combiner)
    for margin in [0.0, *np.quantile(rule.gaps(classifier), np.arange(0.025, 0.95, 0.025))]:
        asked = rule.gaps(classifier) < margin
        mixed = np.where(asked[:, None], combiner, classifier)
        if objective.value(combiner, rule.choose(mixed)) > least:
            return Policy(float(margin), float(asked.mean())), mixed
    return Policy(), combiner


def _least_bonus(bound: float, combined: Floats, plain: Scores, gold: Flags, rule: Rule) -> float:
    """The least bonus for zero-shot at which corruption's interval ends within the bound."""
    right = partial(right_decisions, gold, multilabel=rule.multilabel)
    before = right(Rule(rule.multilabel).choose(plain.probabilities)) & plain.valid[:, None]
    for bonus in map(float, np.arange(0, 30, 0.1)):
        broken = before & ~right(rule.choose(combined, zero_shot_nudges(plain, bonus, rule)))
        if not before.any() or share(broken.sum(1) * 1.0, before.sum(1) * 1.0).high <= bound:
            return bonus
    # No interval from so few rows is that narrow, so the panel never overrules zero-shot.
    return NEVER_OVERRULE

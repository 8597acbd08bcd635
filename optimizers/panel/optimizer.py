"""Fitting a Panel: its questions, its combination, and when it needs the Model at all."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unstick.optimizers.panel.questions import choose_questions
from unstick.optimizers.panel.stacking import (
    MOST_REMEMBERED,
    Source,
    Stack,
    answered,
    remembered,
    stack,
)
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.setup import Setup
from unstick.optimizers.teleprompter import Optimizer
from unstick.programs.counts import Flags, Floats, Objective
from unstick.programs.errors import UnstickError
from unstick.programs.examples import fold_numbers
from unstick.programs.features import TextFeatures, ask
from unstick.programs.handwritten import hand_written
from unstick.programs.panel import DEFINED, PLAIN, Contribution, Panel, Policy, loyal, unsettled
from unstick.programs.predictions import Scores, right_decisions
from unstick.programs.program import Search, as_items
from unstick.programs.prompted import PromptProgram
from unstick.programs.readout import Block
from unstick.programs.rule import Rule
from unstick.programs.task import Task
from unstick.programs.uncertainty import share

FOLDS = 5
# What the objective may be expected to lose by not asking the Model about every item.
TOLERANCE = 0.005
NEVER_OVERRULE = 200.0
MEMORY, RICH_MEMORY = "memory of embeddings and n-grams", "memory with the hidden states"


def panel(setup: Setup) -> Panel:
    optimizer = PanelOptimizer(
        seed=setup.seed, max_corruption=setup.max_corruption, proposer=setup.proposer
    )
    return optimizer.fit(setup.prompt(), setup.train, setup.objective)


class PanelOptimizer(Optimizer):
    """Trains a small classifier on the Model's answers and on a memory of the labelled rows.

    Choose it when the best labels matter more than having one prompt. `max_corruption` bounds the
    share of zero-shot's right answers that it may break, as estimated out of fold.
    """

    def __init__(
        self,
        objective: str = "macro-f1",
        seed: int = 0,
        max_corruption: float | None = None,
        proposer: Proposer | None = None,
    ) -> None:
        check_bound(max_corruption)
        super().__init__(objective, seed)
        self.max_corruption, self.proposer = max_corruption, proposer or Proposer()

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> Panel:
        task, model, items = start.task, start.model, as_items(rows)
        gold, folds = task.encode(rows["gold"]), fold_numbers(rows, task, FOLDS, self.seed)
        features = TextFeatures.fit(items)
        cheap = features(items)
        sources = {MEMORY: remembered(cheap, gold, folds)}
        memory = stack(sources, gold, task.multilabel)

        questions = {PLAIN: hand_written(task, model)}
        if start.prompt != questions[PLAIN].prompt:
            questions[DEFINED] = start
        with_state = tuple(questions) if model.has_state else ()
        blocks: dict[str, Block] = {}
        answers = {}
        for name, question in questions.items():
            more, answers[name] = ask(name, question, items, model.has_state)
            blocks |= more
            sources[name] = answered(f"answer {name}", more[f"answer {name}"])
        trusted = list(questions)
        if states := {name: block for name, block in blocks.items() if name.startswith("state")}:
            sources[RICH_MEMORY] = remembered(cheap | states, gold, folds)

        # The questions are chosen away from the validation rows, which choose among Conditions.
        open_ = ~rows.get("validation", pd.Series(False, rows.index)).to_numpy(bool)
        known = np.hstack([sources[name].scores for name in trusted])
        wrong = (Rule(task.multilabel).choose(answers[PLAIN].probabilities) != gold).any(axis=1)
        writer = self.proposer.model or model
        for question in choose_questions(start, rows[open_], known[open_], wrong[open_], writer):
            name = question.instruction
            questions[name] = question
            sources[name] = remembered(ask(name, question, items, state=False)[0], gold, folds)

        whole = stack(sources, gold, task.multilabel, trusted)
        questions = {
            name: q for name, q in questions.items() if name in trusted or name in whole.weights
        }
        # Expected counts under calibrated probabilities give a steadier cut than the labels do.
        rule = Rule.fit(whole.probabilities, whole.probabilities, objective)
        policy = Policy(
            with_state=with_state, contributions=_contributions(whole, sources, gold, task, trusted)
        )
        if self.max_corruption is None:
            policy, mixed = _thrifty(
                policy, memory.probabilities, whole.probabilities, rule, objective
            )
            out_of_fold = Scores.of(mixed)
        else:
            loyalty = _least_loyalty(
                self.max_corruption, whole.probabilities, answers[PLAIN], gold, rule, task
            )
            policy = replace(policy, loyalty=loyalty)
            out_of_fold = replace(
                Scores.of(whole.probabilities), nudges=loyal(answers[PLAIN], loyalty, task)
            )

        panel = Panel(task, model, features, memory.readout, questions, whole.readout, policy)
        panel.rule = rule
        lost = features.unreadable_out_of_fold(items, folds)
        panel.leave_to_model(out_of_fold, lost, items, answers)
        notes = [f"It asks the model about {policy.asked_share:.0%} of the texts."]
        if policy.loyalty == NEVER_OVERRULE:
            notes.append(
                "So few rows cannot vouch for that bound, so it never overrules zero-shot."
            )
        if len(rows) > MOST_REMEMBERED:
            notes.append(f"Its memory holds {MOST_REMEMBERED:,} of the training rows.")
        panel.search = Search(notes=tuple(notes), out_of_fold=out_of_fold)
        return panel


def check_bound(max_corruption: float | None) -> None:
    if max_corruption is not None and not 0 <= max_corruption <= 1:
        raise UnstickError(f"--max-corruption is a share from 0 to 1, not {max_corruption}.")


def _contributions(
    whole: Stack, sources: dict[str, Source], gold: Flags, task: Task, trusted: list[str]
) -> tuple[Contribution, ...]:
    def loss_without(left_out: str) -> float:
        rest = {name: source for name, source in sources.items() if name != left_out}
        return stack(rest, gold, task.multilabel, trusted).loss - whole.loss

    return tuple(
        Contribution(name, whole.weights.get(name, 0.0), loss_without(name)) for name in sources
    )


def _thrifty(
    policy: Policy, memory: Floats, whole: Floats, rule: Rule, objective: Objective
) -> tuple[Policy, Floats]:
    """The narrowest band of doubt in which asking the Model is about as good as always asking."""
    # So few rows could hide the loss of one item in that many, so with 200 or fewer it always asks.
    least = objective.value(whole, rule.choose(whole)) - TOLERANCE + 1 / len(whole)
    for doubt in [0.0, *np.quantile(rule.gaps(memory), np.arange(0.025, 0.95, 0.025))]:
        asked = unsettled(memory, rule, doubt)
        mixed = np.where(asked[:, None], whole, memory)
        if objective.value(whole, rule.choose(mixed)) > least:
            return replace(policy, doubt=float(doubt), asked_share=float(asked.mean())), mixed
    return policy, whole


def _least_loyalty(
    bound: float, whole: Floats, zero_shot: Scores, gold: Flags, rule: Rule, task: Task
) -> float:
    """The upper end of corruption's interval must be within the bound."""

    def right(chosen: Flags) -> Flags:
        return right_decisions(gold, chosen, task.multilabel)

    before = right(Rule(task.multilabel).choose(zero_shot.probabilities)) & zero_shot.valid[:, None]
    for loyalty in np.arange(0, 30, 0.1):
        broken = before & ~right(rule.choose(whole, loyal(zero_shot, float(loyalty), task)))
        if (
            not before.any()
            or share(broken.sum(axis=1) * 1.0, before.sum(axis=1) * 1.0).high <= bound
        ):
            return float(loyalty)
    # No interval from so few rows is that narrow, so the panel never overrules zero-shot.
    return NEVER_OVERRULE

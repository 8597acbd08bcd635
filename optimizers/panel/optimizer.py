"""Fitting a Panel: how deep it reads the Model, its combination, and when it asks at all."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unstick.data.splits.sampling import fold_numbers
from unstick.errors import UnstickError
from unstick.evaluation.uncertainty import share
from unstick.objectives import Flags, Floats, Objective
from unstick.optimizers.panel.cascade import deferral_margin
from unstick.optimizers.panel.probes import FOLDS, Evidence, fit_probes
from unstick.optimizers.panel.stacking import ANSWER, Stack, stack, standardised
from unstick.optimizers.race.optimizer import Race
from unstick.optimizers.setup import Setup
from unstick.optimizers.teleprompter import Optimizer
from unstick.programs.examples import draw_examples, example_count
from unstick.programs.handwritten import hand_written
from unstick.programs.items import as_items
from unstick.programs.predictions import Scores, right_decisions
from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram
from unstick.programs.rule import Rule
from unstick.programs.trained.features import TextFeatures, ask, state_block
from unstick.programs.trained.panel import (
    DEFINED,
    PLAIN,
    Contribution,
    Panel,
    Policy,
    zero_shot_nudges,
)

#: The hidden states that are read, as shares of the Model's depth.
DEPTHS = (1 / 3, 1 / 2, 2 / 3, 1)
# What the log loss may rise by, a standard error included, for a shorter pass.
EARLY_EXIT_LOSS = 0.01
# What the objective may lose by not asking the Model about every item.
CASCADE_LOSS = 0.005
# A row that is an example cannot be learnt from, so with few rows there are no examples.
ROWS_AN_EXAMPLE = 10
NEVER_OVERRULE = 200.0


def panel(setup: Setup) -> Panel:
    optimizer = PanelOptimizer(seed=setup.seed, max_corruption=setup.max_corruption)
    return optimizer.fit(panel_prompt(setup), setup.train, setup.objective)


def panel_prompt(setup: Setup) -> PromptProgram:
    return setup.prompt(examples=_examples_to_show(setup.prompt(), len(setup.train)))


class PanelOptimizer(Optimizer):
    """Trains a small classifier on the Model's hidden states and answer, embeddings and n-grams.

    Choose it when the best labels matter more than having one prompt:
    `PanelOptimizer().compile(dspy.Predict(Rate), trainset=examples)`.

    Args:
        objective: What to aim at, such as "macro-f1", "kappa" or "f1:toxic".
        seed: Varies the folds and the examples.
        max_corruption: The share of zero-shot's right answers that it may break, out of fold.
        proposer: A `dspy.LM` with which `Race` first adds rules to the prompt that the panel reads.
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
        task, model = start.task, start.model
        if self.proposer:
            start = (
                Race(seed=self.seed, proposer=self.proposer).fit(start, rows, objective).varied()
            )
        if not start.predict.demos and (count := _examples_to_show(start, len(rows))):
            start = start.varied(examples=draw_examples(rows, task, self.seed, count))
        learnt = ~start.shows(rows)
        rows, out_of_fold = rows[learnt], Scores.blank(len(rows), len(task.labels))
        items, gold = as_items(rows), task.encode(rows["gold"])
        folds, features = fold_numbers(rows, task, FOLDS, self.seed), TextFeatures.fit(items)

        depths = sorted({round(share * model.layers) for share in DEPTHS} - {0})
        blocks, _ = ask(DEFINED, start, items, depths)
        probe = partial(fit_probes, gold=gold, folds=folds, multilabel=task.multilabel)
        by_depth = {0: probe(features(items))}
        for depth in depths:
            name = state_block(DEFINED, depth, model.layers)
            own = {f"layer {depth} of {model.layers}": probe({name: blocks[name]})[name]}
            by_depth[depth] = by_depth[max(by_depth)] | own
        answer = standardised(f"answer {DEFINED}", blocks[f"answer {DEFINED}"])
        classifier = stack(by_depth[0], gold, task.multilabel)
        by_depth[model.layers] = by_depth[model.layers] | {ANSWER: answer}
        # An encoder-decoder's work is in its encoder, so stopping its decoder early saves nothing.
        stops = depths if depths and model.shares_prefix else [model.layers]
        stop, combiner = _shallowest({n: stack(by_depth[n], gold, task.multilabel) for n in stops})

        combined, questions = combiner.probabilities, {DEFINED: start}
        # Expected counts under calibrated probabilities give a steadier cut than the labels do.
        rule = Rule.fit(combined, combined, objective)
        if self.max_corruption is None:
            policy, scores = _fit_cascade(classifier.probabilities, combined, rule, objective)
        else:
            questions[PLAIN] = hand_written(task, model)
            plain = questions[PLAIN].score(items)
            bonus = _least_bonus(self.max_corruption, combined, plain, gold, rule)
            policy = Policy(zero_shot_bonus=bonus)
            scores = replace(Scores.of(combined), nudges=zero_shot_nudges(plain, bonus, rule))
        policy = replace(
            policy,
            with_state=(DEFINED,) if depths else (),
            depths=tuple(depth for depth in depths if depth <= stop),
            contributions=_contributions(combiner, by_depth[stop], gold, task.multilabel),
        )
        parts = classifier.readout, questions, combiner.readout, policy
        panel = Panel(task, model, start.interface, features, *parts).with_rule(rule)
        panel.leave_to_model(scores, features.unreadable_out_of_fold(items, folds), items)
        out_of_fold.place(learnt, scores)
        panel.search = Search(notes=_notes(policy, stop, model.layers), out_of_fold=out_of_fold)
        return panel


def check_bound(max_corruption: float | None) -> None:
    if max_corruption is not None and not 0 <= max_corruption <= 1:
        raise UnstickError(f"--max-corruption is a share from 0 to 1, not {max_corruption}.")


def _examples_to_show(start: PromptProgram, rows: int) -> int:
    count = example_count(start.task)
    return count if start.model.shares_prefix and rows >= ROWS_AN_EXAMPLE * count else 0


def _shallowest(stacks: dict[int, Stack]) -> tuple[int, Stack]:
    """The first depth whose combination is about as good as the best one."""
    best = min((own.losses for own in stacks.values()), key=np.mean)

    def is_as_good(losses: Floats) -> bool:
        rise = losses - best
        return bool(rise.mean() + rise.std() / len(rise) ** 0.5 <= EARLY_EXIT_LOSS)

    return next((depth, own) for depth, own in stacks.items() if is_as_good(own.losses))


def _contributions(
    combiner: Stack, sources: dict[str, Evidence], gold: Flags, multilabel: bool
) -> tuple[Contribution, ...]:
    def loss_without(left_out: str) -> float:
        rest = {name: source for name, source in sources.items() if name != left_out}
        return float((stack(rest, gold, multilabel).losses - combiner.losses).mean())

    return tuple(Contribution(name, combiner.weights[name], loss_without(name)) for name in sources)


def _fit_cascade(
    cheap: Floats, combined: Floats, rule: Rule, objective: Objective
) -> tuple[Policy, Scores]:
    margin = deferral_margin(cheap, combined, rule, objective, CASCADE_LOSS)
    asked = rule.gaps(cheap) < margin
    policy = Policy(margin if np.isfinite(margin) else None, float(asked.mean()))
    return policy, Scores.of(np.where(asked[:, None], combined, cheap))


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


def _notes(policy: Policy, stop: int, layers: int) -> tuple[str, ...]:
    early = f", and stops after layer {stop} of {layers}" if stop < layers else ""
    notes = [f"It asks the model about {policy.asked_share:.0%} of the texts{early}."]
    if policy.zero_shot_bonus == NEVER_OVERRULE:
        notes.append("So few rows cannot vouch for the bound: it never overrules zero-shot.")
    return tuple(notes)

"""Distillation: a Program labels a sample of a corpus, and teaches a cheap classifier the rest."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from unstick.objectives import Objective
from unstick.optimizers.panel.cascade import deferral_margin
from unstick.optimizers.panel.probes import FOLDS, fit_probes
from unstick.optimizers.panel.stacking import stack, standardised
from unstick.programs.program import Program
from unstick.programs.prompts.prompt import Item
from unstick.programs.rule import Rule
from unstick.programs.trained.cascade import EARLIER, Cascade, earlier_log_odds
from unstick.programs.trained.features import TextFeatures
from unstick.programs.trained.panel import Panel

FEWEST_ANSWERS = 100


def distil(program: Program, sample: Sequence[Item], max_loss: float) -> Program:
    """A Cascade that is expected to lose at most `max_loss` of the teacher's macro-F1.

    `sample` holds distinct texts, drawn at random. The loss is bounded out of fold, by the
    teacher's own probabilities. Where that would save no call, the Program is returned itself.
    """
    teacher = program.always_asking() if isinstance(program, Panel) else program
    task, scores = teacher.task, teacher.score(sample)
    if scores.valid.sum() < FEWEST_ANSWERS:
        return program
    items = list(compress(sample, scores.valid))
    beliefs = teacher.beliefs(scores.probabilities[scores.valid])
    features = TextFeatures.fit(items)
    sources = fit_probes(features(items), beliefs, np.arange(len(items)) % FOLDS, task.multilabel)
    for block in earlier_log_odds(teacher, items).values():
        sources[EARLIER] = standardised(EARLIER, block)
    student = stack(sources, beliefs, task.multilabel)

    rule = teacher.rule if teacher.calibrated or task.ordered else Rule(task.multilabel)
    objective = Objective(multilabel=task.multilabel)
    margin = deferral_margin(student.probabilities, beliefs, rule, objective, max_loss)
    asked = float((rule.gaps(student.probabilities) < margin).mean())
    if asked >= (program.policy.asked_share if isinstance(program, Panel) else 1):
        return program
    return Cascade(teacher, features, student.readout, margin, asked).with_rule(rule)

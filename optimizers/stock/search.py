"""What every run of a DSPy optimizer needs: a student, rows, a metric, and a Program at the end."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unstick.errors import UnstickError
from unstick.optimizers.guard import guarded
from unstick.optimizers.proposer import CodebookAdapter
from unstick.optimizers.setup import Setup
from unstick.optimizers.stock.judge import Judge
from unstick.optimizers.teleprompter import finished
from unstick.programs.examples import as_examples, example_count, interleaved
from unstick.programs.prompted import PromptProgram

MOST_TO_SHOW = 100


class StockSearch:
    """One search. The labels take turns in its rows, or a rare one would hardly be seen.

    Args:
        setup: The Task, the Model and the training rows.
        to_score: The most rows to score a candidate on.
        start: The prompt to start from. By default the user's own, or else the definition.
    """

    def __init__(self, setup: Setup, to_score: int, start: PromptProgram | None = None) -> None:
        task, self.start = setup.task, start or setup.student()
        rows = interleaved(setup.searchable, task, long_last=False)
        turn = np.arange(len(rows)) if task.multilabel else rows.groupby("gold").cumcount()
        shown = turn % 4 == 0
        scored = rows[~shown] if (~shown).any() else rows
        #: Rows to draw examples from, and rows to score candidates on. A rare label is in both.
        self.shown = self.start.as_own(as_examples(interleaved(rows[shown][:MOST_TO_SHOW], task)))
        self.scored = self.start.as_own(as_examples(scored[:to_score]))
        self.judge, self.demos = Judge(task, setup.objective, scored), example_count(task)
        self.demo_counts = {"max_bootstrapped_demos": self.demos, "max_labeled_demos": self.demos}

    def run(self, compile_: Callable[[Any], Any], proposer: str = "", *notes: str) -> PromptProgram:
        """`compile_` makes the optimizer, and gives it the student."""
        start, student = self.start, self.start.varied()
        with guarded(start.model, CodebookAdapter(start), self.judge):
            found = compile_(student)
        if not isinstance(found, PromptProgram) or "forward" in vars(found):
            raise UnstickError(
                "The optimizer did not keep the student's structure, so its result cannot be "
                "measured or saved. Build that module yourself, and pass it under `programs`."
            )
        program = start.varied()
        for own, theirs in zip(program.predictors(), found.predictors(), strict=True):
            own.signature, own.demos, own.fields = theirs.signature, theirs.demos, theirs.fields
        return finished(start, program, self.judge.trials, proposer, *notes)

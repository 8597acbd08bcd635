"""The base class of our own optimizers."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dspy
import pandas as pd
from dspy.teleprompt import Teleprompter

from unstick.errors import UnstickError
from unstick.models.lm import as_model
from unstick.objectives import Objective
from unstick.programs.modules import adopt, task_of
from unstick.programs.program import Program, RuleTrial, Search, Trial
from unstick.programs.prompted import PromptProgram
from unstick.programs.state import from_state

UNCHANGED = "It ended where it began: no candidate beat the starting prompt."


class Optimizer(Teleprompter):  # type: ignore[misc]
    """A DSPy optimizer that aims at a corpus-level objective. A subclass supplies `fit`.

    Args:
        objective: What to aim at, such as "macro-f1", "kappa" or "f1:toxic".
        seed: Varies the folds and the search.
    """

    def __init__(self, objective: str = "macro-f1", seed: int = 0) -> None:
        self.objective, self.seed = objective, seed

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> Program:
        raise NotImplementedError

    def compile(
        self, student: Any, *, trainset: Sequence[Any], valset: Sequence[Any] = (), **_: Any
    ) -> Any:
        """A Program that is called as the student is.

        Args:
            student: A module with an output that is a `Literal` of labels, or a list of one. It
                runs on its own LM, or else on DSPy's configured one.
            trainset: Labelled examples.
            valset: More of them. The optimizer holds out rows itself.
        """
        start = _as_program(student)
        rows = start.interface.rows(start.as_own([*trainset, *(valset or ())]))
        if rows["gold"].isna().any():
            raise UnstickError(
                f"Example {rows['gold'].isna().argmax() + 1:,} has no `{start.interface.output}` "
                f"among {', '.join(start.task.labels)}."
            )
        return self.fit(start, rows, Objective.parse(self.objective, start.task))

    @staticmethod
    def load(student: Any, path: str | Path) -> Program:
        """What `compile` made of this student, from the JSON file that its `save` wrote."""
        return from_state(json.loads(Path(path).read_bytes()), _as_program(student))

    def require(self, start: PromptProgram, met: bool, needed: str) -> None:
        """Refuse a student whose structure the optimizer could not keep."""
        if not met:
            raise UnstickError(
                f"{type(self).__name__} needs {needed}, which {type(start.module).__name__} is not."
            )


def finished(
    start: PromptProgram,
    found: PromptProgram,
    trials: Sequence[Trial],
    proposer: str,
    *notes: str,
    rules: Sequence[RuleTrial] = (),
) -> PromptProgram:
    """A clean copy of what was found, which says so if it is the starting prompt again."""
    program = found.varied()
    unchanged = [UNCHANGED] if program.describe() == start.describe() else []
    program.search = Search(tuple(trials), proposer, (*notes, *unchanged), tuple(rules))
    return program


def _as_program(student: Any) -> PromptProgram:
    if isinstance(student, PromptProgram):
        return student
    task, own = task_of(student), student.predictors()[-1].lm
    return adopt(student, task, as_model(own or dspy.settings.lm))

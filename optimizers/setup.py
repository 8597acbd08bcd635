"""The input of a Condition, and so of an optimizer."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unstick.data.splits.sampling import is_random, strata
from unstick.models.base import Model
from unstick.objectives import Flags, Objective
from unstick.optimizers.proposer import Proposer
from unstick.programs.examples import draw_examples, example_count
from unstick.programs.handwritten import from_template, hand_written
from unstick.programs.modules import adopt
from unstick.programs.prompted import PromptProgram
from unstick.task import Task

#: For each effort, the labelling calls of a search. The sizes are about those of MIPROv2.
SEARCH_CALLS = {"light": 700, "medium": 2200, "heavy": 7000}
#: `race` spends a third of its calls on finding the errors, so it needs more than the least.
RACE_CALLS = SEARCH_CALLS | {"light": 1200}
# A rule is fitted on so many rows of a label besides the validation rows, or on a tenth of all rows
# if that is more. In simulations, the other rows of a common label added 0.001 to macro-F1.
RULE_ROWS_A_LABEL = 100


@dataclass(frozen=True)
class Setup:
    """What a Condition may use: the Task, the Model and the training rows."""

    task: Task
    model: Model
    train: pd.DataFrame
    objective: Objective
    seed: int = 0
    proposer: Proposer = field(default_factory=Proposer)
    effort: str = "light"
    max_corruption: float | None = None
    #: The user's own DSPy modules, by name.
    modules: dict[str, Any] = field(default_factory=dict)
    #: The training texts that the Model refuses.
    blocked: frozenset[str] = frozenset()

    @property
    def searchable(self) -> pd.DataFrame:
        """The rows that a search may use. The validation rows are for choosing among Conditions."""
        return self.train[~self.train["validation"] & ~self.train["text"].isin(self.blocked)]

    @property
    def rule_rows(self) -> Flags:
        """Which training rows each prompt is scored on, to fit its rule and to validate it."""
        held, labels = self.train["validation"].to_numpy(), strata(self.train, self.task)
        shuffled = pd.Series(labels)[~held & is_random(self.train)].sample(
            frac=1, random_state=self.seed
        )
        taken = shuffled.groupby(shuffled).head(max(RULE_ROWS_A_LABEL, len(held) // 10))
        return np.asarray(held | np.isin(np.arange(len(held)), taken.index))

    def prompt(self, definition: bool = True, examples: bool | int = False) -> PromptProgram:
        """A hand-written prompt, with no examples, the usual number (True), or so many."""
        count = example_count(self.task) if examples is True else examples
        # A review sheet leaves the examples as they are, and so the cached answers stay of use.
        shown = (
            draw_examples(self.searchable.loc[is_random], self.task, self.seed, count)
            if count
            else ()
        )
        described = self.task.definition if definition else None
        return hand_written(self.task, self.model, described, shown).for_texts(self.train["text"])

    def own(self, name: str) -> PromptProgram:
        """One of the user's modules, or of their Task's prompts."""
        if name in self.modules:
            program = adopt(self.modules[name], self.task, self.model)
        else:
            program = from_template(self.task, self.model, self.task.prompts[name])
        return program.for_texts(self.train["text"])

    @property
    def start(self) -> str:
        """The Condition that optimizers start from: the user's first own, or the definition."""
        return next(iter(self.modules | self.task.prompts), "definition")

    def student(self) -> PromptProgram:
        return self.prompt() if self.start == "definition" else self.own(self.start)

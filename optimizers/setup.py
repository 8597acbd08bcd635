"""What a Condition, and so an optimizer, is given."""

from dataclasses import dataclass, field

import pandas as pd

from unstick.optimizers.effort import Effort
from unstick.optimizers.proposer import Proposer
from unstick.programs.counts import Objective
from unstick.programs.examples import draw_examples
from unstick.programs.handwritten import hand_written
from unstick.programs.models.base import Model
from unstick.programs.prompted import PromptProgram
from unstick.programs.task import Task


@dataclass(frozen=True)
class Setup:
    """The test rows are not in it."""

    task: Task
    model: Model
    train: pd.DataFrame
    objective: Objective
    seed: int = 0
    proposer: Proposer = field(default_factory=Proposer)
    effort: Effort = "light"
    max_corruption: float | None = None
    #: The training texts that the Model refuses.
    blocked: frozenset[str] = frozenset()

    @property
    def searchable(self) -> pd.DataFrame:
        """The validation rows are kept from every search, for choosing among Conditions."""
        return self.train[~self.train["validation"] & ~self.train["text"].isin(self.blocked)]

    def prompt(self, definition: bool = True, examples: bool = False) -> PromptProgram:
        shown = draw_examples(self.searchable, self.task, self.seed) if examples else ()
        return hand_written(
            self.task, self.model, self.task.definition if definition else None, shown
        ).for_texts(self.train["text"])

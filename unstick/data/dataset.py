"""A Dataset: a Task and its labelled rows."""

from dataclasses import dataclass, field

import pandas as pd

from unstick.errors import UnstickError
from unstick.task import Task

CODER = "coder:"
#: Of more coders, only those who coded most get figures of their own.
MOST_CODERS = 12


@dataclass(frozen=True)
class Dataset:
    """A Task, and a table of texts and gold labels.

    `rows` has a row for each distinct labelled text, with these columns:

    id        text, unique
    text      as in the file
    beside    the Task's shown columns as "name: value" lines, or ""
    gold      a label, or a list of labels in a multilabel Task
    count     how many rows of the file it stands for
    group     rows of one group stay on one side of a split; the id where there are no groups
    split     "train" or "test" where the source fixes it, else ""

    With several coders there is also `disputed` and, unless they are a crowd, a `coder:<name>`
    for each.
    """

    name: str
    task: Task
    rows: pd.DataFrame
    checksum: str
    #: What was dropped or merged, and what a reader of the results should know, in sentences.
    notes: tuple[str, ...] = ()
    #: The source is in flan-t5's training mixture, so that model may have seen the test rows.
    in_flan_training: bool = False
    #: With several coders, a row for each vote on any text, ties too: `row` (a number for what
    #: was coded), `coder`, `label`, and the text's `id` in `rows`, which a tie lacks.
    votes: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The columns of the file that have no role, by id. Of repeated rows, they are the first one's.
    other_columns: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def title(self) -> str:
        return f"{self.name} ({self.task.variable})" if self.task.variable else self.name

    @property
    def labelled(self) -> bool:
        return "gold" in self.rows


class NoLabelsError(UnstickError):
    """The file has texts, but nothing that could be their labels."""

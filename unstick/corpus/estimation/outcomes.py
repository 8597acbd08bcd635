"""An outcome: the number that a row's label stands for in a share or a regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unstick.codebook import Codebook
from unstick.corpus.estimation.annotated import Annotations
from unstick.data.cells import key, number
from unstick.data.sheet_columns import LABEL
from unstick.errors import UnstickError, unknown
from unstick.objectives import Floats
from unstick.task import Task, as_yes_or_no


@dataclass(frozen=True)
class LabelOutcome:
    """Whether a row has a label or, with no label, its place on an ordered scale."""

    task: Task
    label: int | None = None

    @classmethod
    def named(cls, name: str, codebook: Codebook) -> Self:
        """By a label, by `variable[label]`, or by a variable that has two labels or a scale."""
        found: dict[str, list[Self]] = {}
        for variable, task in codebook.tasks.items():
            for at, label in enumerate(task.names):
                for spelled in label, f"{variable or LABEL}[{label}]":
                    found.setdefault(key(spelled), []).append(cls(task, at))
        for variable, task in codebook.tasks.items():
            if task.ordered or task.binary:
                positive = None if task.ordered else (*as_yes_or_no(task), "yes").index("yes")
                found.setdefault(key(variable or LABEL), [cls(task, positive)])
        if (wanted := key(name.replace("`", ""))) not in found:
            raise unknown("outcome", name.strip(), [own for own in found if "[" not in own])
        first, *others = found[wanted]
        if others:
            raise UnstickError(
                f"Several variables have that label. Write {first.task.variable}[{wanted}]."
            )
        return first

    @property
    def name(self) -> str:
        label = "" if self.label is None else self.task.names[self.label]
        return "_".join(filter(None, [self.task.variable, label])) or LABEL

    @property
    def values(self) -> Floats:
        """For each label. A scale's are its labels if those are numbers, and otherwise 1, 2, ..."""
        steps = np.arange(len(self.task.labels), dtype=float)
        if self.label is not None:
            return np.asarray(steps == self.label, dtype=float)
        own = [number(key(name)) for name in self.task.names]
        return steps + 1 if None in own else np.array(own)

    @property
    def shares(self) -> Floats:
        """The values, from 0 to 1."""
        return np.asarray((self.values - self.values.min()) / np.ptp(self.values))

    def evidence(self, answers: Annotations) -> Floats:
        counted = np.flatnonzero(self.shares)
        parts = (self.shares[at] * answers.probability(int(at)) for at in counted)
        return answers.evidence(sum(parts, np.zeros(len(answers.answered))))

    def naive(self, answers: Annotations) -> Floats:
        """As predicted. A row with no answer is missing."""
        values: Floats = answers.predicted @ self.values
        return np.where(answers.answered, values, np.nan)

    def in_units(self, share: Floats) -> Floats:
        return np.asarray(self.values.min() + np.ptp(self.values) * share)

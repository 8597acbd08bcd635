"""A Program labels texts: one when DSPy calls it, many when we do."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import dspy
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.programs.counts import Floats
from unstick.programs.errors import UnstickError
from unstick.programs.items import as_items as as_items
from unstick.programs.models.base import Model
from unstick.programs.predictions import PROBABILITY, Scores
from unstick.programs.prompt import Item
from unstick.programs.rule import Rule
from unstick.programs.saving import WholeState
from unstick.programs.task import Label, Task

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Search:
    """What an optimizer has to say about the Program that it made."""

    #: The score of each trial, in order, on the optimizer's own measure.
    trials: tuple[float, ...] = ()
    candidates: int = 0
    proposer: str = ""
    notes: tuple[str, ...] = ()
    #: Out-of-fold scores for the training rows, from a Program that was fitted on them.
    out_of_fold: Scores | None = None


class Program(dspy.Module):  # type: ignore[misc]
    """A subclass supplies label probabilities; the rule turns them into labels."""

    #: Its name in an export.
    kind: ClassVar[str]
    #: Whether its probabilities are fitted to labels. If not, the rule's shifts correct them too.
    calibrated = False

    def __init__(self, task: Task, model: Model | None) -> None:
        super().__init__()
        self.task = task
        self.model = model
        self.rule = Rule(task.multilabel)
        self.search = Search()

    def _score(self, items: list[Item]) -> Scores:
        raise NotImplementedError

    def describe(self) -> str:
        """What it asks the Model, as text to read."""
        raise NotImplementedError

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        """What an export stores besides the Task, the Model and the rule."""
        raise NotImplementedError

    @classmethod
    def from_parts(cls, task: Task, model: Any, settings: dict[str, Any], arrays: Arrays) -> Self:
        raise NotImplementedError

    def holds(self) -> str:
        """What its export gives away of the training texts, in a sentence, if anything."""
        raise NotImplementedError

    def workload(self, rows: pd.DataFrame, count: int) -> tuple[int, int]:
        """About how many calls and prompt tokens it takes to label `count` texts like these."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """What a reader of its results should know."""
        return list(self.search.notes)

    def score(self, texts: Iterable[Any] | pd.DataFrame) -> Scores:
        """An empty text gets the status "empty", and is never shown to the Model."""
        items = as_items(texts, self.task.columns)
        filled = np.array([bool(item.text.strip()) for item in items], dtype=bool)
        scores = Scores.blank(len(items), len(self.task.labels))
        if filled.any():
            scores.place(filled, self._score([item for item in items if item.text.strip()]))
        return scores

    def decide(self, scores: Scores) -> pd.DataFrame:
        labels, confidence = self._decisions(scores)
        columns = {
            "prediction": pd.Series(labels, dtype=object if self.task.multilabel else "str"),
            "confidence": confidence,
            "status": pd.Series(scores.status, dtype="str"),
            "shortened": scores.shortened,
        }
        names = [PROBABILITY + name for name in self.task.labels]
        return pd.DataFrame(columns | dict(zip(names, scores.probabilities.T, strict=True)))

    def annotate(self, texts: Iterable[Any] | pd.DataFrame) -> pd.DataFrame:
        """Predictions for texts, or for a table with the texts and the Task's shown columns."""
        predictions = self.decide(self.score(texts))
        if isinstance(texts, pd.Series | pd.DataFrame):
            predictions.index = texts.index
        return predictions

    def forward(self, text: str, beside: str = "") -> dspy.Prediction:
        return dspy.Prediction(**self._answer(Item(text, beside)))

    def _answer(self, item: Item) -> dict[str, Any]:
        scores = self.score([item])
        [label], [confidence] = self._decisions(scores)
        return {
            "label": label,
            "confidence": float(confidence),
            "status": scores.status[0],
            "probabilities": dict(
                zip(self.task.labels, scores.probabilities[0].tolist(), strict=True)
            ),
        }

    def _decisions(self, scores: Scores) -> tuple[list[Label | None], Floats]:
        """The labels, and the probability of each, averaged over an item's decisions."""
        raw = scores.probabilities
        chosen = self.rule.choose(raw, scores.nudges)
        certainty = raw if self.calibrated else self.rule.adjust(raw)
        if self.task.multilabel:
            confidence = np.where(chosen, certainty, 1 - certainty).mean(axis=1)
        else:
            confidence = (certainty * chosen).sum(axis=1)
        labels = zip(self.task.decode(chosen), scores.valid, strict=True)
        return [label if valid else None for label, valid in labels], confidence

    def named_parameters(self) -> list[tuple[str, Any]]:
        return [*super().named_parameters(), ("state", WholeState(self))]

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        """For DSPy's `save`, whose own state would lose the rule, the form and trained parts."""
        settings, arrays = self.parts()
        lists = {name: array.tolist() for name, array in arrays.items()}
        return {
            "kind": self.kind,
            "settings": settings,
            "arrays": lists,
            "shifts": self.rule.shifts,
        }

    def load_state(self, state: dict[str, Any], **options: Any) -> None:
        if state["kind"] != self.kind:
            raise UnstickError(
                f"The saved Program is of the kind {state['kind']!r}, and this one {self.kind!r}. "
                "Load it into a Program of its own kind."
            )
        arrays = {name: np.array(values) for name, values in state["arrays"].items()}
        stored = self.from_parts(self.task, self.model, state["settings"], arrays)
        # Replaced whole, so that nothing computed from the earlier parts survives.
        self.__dict__ = stored.__dict__ | {"callbacks": self.callbacks}
        self.rule = Rule(self.task.multilabel, tuple(state["shifts"]))

    def with_rule(self, rule: Rule) -> Self:
        program = copy.copy(self)
        program.rule = rule
        return program

"""A Program labels texts: one when DSPy calls it, many when we do."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import dspy
import numpy as np
import pandas as pd
from dspy.predict.parameter import Parameter
from numpy.typing import NDArray

from unstick.errors import UnstickError
from unstick.models.base import ChatPrompt, Model
from unstick.objectives import Flags, Floats
from unstick.programs.items import as_items
from unstick.programs.predictions import PROBABILITY, Scores
from unstick.programs.prompts.prompt import Item
from unstick.programs.prompts.signature import LABEL, Interface
from unstick.programs.rule import Rule
from unstick.task import Label, Task

type Arrays = dict[str, NDArray[Any]]
#: The proposer of a search for which no Model wrote instructions.
BUILT_IN = "built-in phrasings"


class Trial(NamedTuple):
    """A candidate's prompt, and its objective on so many training rows, with its bias removed."""

    prompt: str
    score: float
    rows: int


class RuleTrial(NamedTuple):
    """A rule for the codebook, and what it did on so many held-out rows, with the bias removed."""

    rule: str
    source: str
    kept: bool
    rows: int
    fixed: int
    broken: int
    #: The share by which it lowered the log loss.
    gain: float


@dataclass(frozen=True)
class Search:
    """An optimizer's record of how it made a Program."""

    trials: tuple[Trial, ...] = ()
    proposer: str = ""
    notes: tuple[str, ...] = ()
    rules: tuple[RuleTrial, ...] = ()
    #: Out-of-fold scores for the training rows, from a Program that was fitted on them.
    out_of_fold: Scores | None = None


class Program(dspy.Module):  # type: ignore[misc]
    """A DSPy module that labels texts. A subclass gives probabilities, and the rule a label."""

    #: Whether its probabilities are fitted to labels. If not, the rule's shifts correct them too.
    calibrated = False

    def __init__(self, task: Task, model: Model | None, interface: Interface | None = None) -> None:
        super().__init__()
        self.task, self._model, self.interface = task, model, interface or Interface.of(task)
        self.rule = Rule(task.multilabel)
        self.search = Search()

    @property
    def model(self) -> Model | None:
        return self._model

    @property
    def program(self) -> Self:
        """The Program that an optimizer's `compile` made, which is the very module it returned."""
        return self

    def _score(self, items: list[Item]) -> Scores:
        raise NotImplementedError

    def describe(self) -> str:
        """What it asks the Model, as text to read."""
        raise NotImplementedError

    def chat(self, item: Item) -> ChatPrompt:
        """What its label for an item answers. With no Model, that is the item itself."""
        return "\n".join(filter(None, [item.beside, item.text]))

    def notes(self) -> list[str]:
        """What a reader of its results should know."""
        return list(self.search.notes)

    def shows(self, rows: pd.DataFrame) -> Flags:
        """Whether each row is among its examples."""
        demos = [demo for predictor in self.predictors() for demo in predictor.demos]
        return np.asarray(rows["text"].isin({self.interface.item(demo).text for demo in demos}))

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

    def forward(self, *text: str, **inputs: Any) -> dspy.Prediction:
        inputs = dict(zip(self.interface.inputs, text, strict=False)) | inputs
        if (needed := next(iter(self.interface.inputs))) not in inputs:
            raise UnstickError(f"The Program needs the input `{needed}`.")
        return self._predict(self.interface.item(inputs), inputs)

    def _predict(self, item: Item, inputs: dict[str, Any]) -> dspy.Prediction:
        return self._prediction(self.score([item]))

    def _prediction(self, scores: Scores) -> dspy.Prediction:
        [label], [confidence] = self._decisions(scores)
        shares = dict(zip(self.task.labels, scores.probabilities[0].tolist(), strict=True))
        about = {"confidence": float(confidence), "status": scores.status[0]}
        outputs = dict.fromkeys([LABEL, self.interface.output], self.interface.value(label))
        return dspy.Prediction(**about | {"probabilities": shares} | outputs)

    def beliefs(self, probabilities: Floats) -> Floats:
        """Its best estimate of how likely each label is."""
        return probabilities if self.calibrated else self.rule.adjust(probabilities)

    def _decisions(self, scores: Scores) -> tuple[list[Label | None], Floats]:
        """The labels, and the probability of each, averaged over an item's decisions."""
        raw = scores.probabilities
        chosen = self.rule.choose(raw, scores.nudges)
        certainty = self.beliefs(raw)
        if self.task.multilabel:
            confidence = np.where(chosen, certainty, 1 - certainty).mean(axis=1)
        else:
            confidence = (certainty * chosen).sum(axis=1)
        labels = zip(self.task.decode(chosen), scores.valid, strict=True)
        return [label if valid else None for label, valid in labels], confidence

    def named_parameters(self) -> list[tuple[str, Any]]:
        return [*super().named_parameters(), ("state", WholeState(self))]

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        """All of it, for DSPy's `save`, which would keep only instructions and demos."""
        from unstick.programs.state import to_state

        return to_state(self)

    def load_state(self, state: dict[str, Any], **options: Any) -> None:
        from unstick.programs.state import from_state

        # Replaced whole, so that nothing computed from the earlier parts survives.
        stored = from_state(state, self)
        self.__class__, self.__dict__ = type(stored), vars(stored) | {"callbacks": self.callbacks}

    def with_rule(self, rule: Rule) -> Self:
        program = copy.copy(self)
        program.rule = rule
        return program


class WholeState(Parameter):  # type: ignore[misc]
    """A Program's state as one parameter, since DSPy saves a module by its parameters alone."""

    def __init__(self, program: Program) -> None:
        self.dump_state, self.load_state = program.dump_state, program.load_state

    def reset(self) -> None:
        """DSPy's optimizers reset what they will learn, and they do not learn this."""

"""What lets our optimizers take a plain DSPy program, and hand back one that is called alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import dspy
import pandas as pd
from dspy.teleprompt import Teleprompter

from unstick.programs.counts import Objective
from unstick.programs.errors import UnstickError
from unstick.programs.examples import as_rows
from unstick.programs.handwritten import hand_written
from unstick.programs.models.bridge import as_model
from unstick.programs.panel import Panel
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.task import Task


class Optimizer(Teleprompter):  # type: ignore[misc]
    """A subclass supplies `fit`."""

    def __init__(self, objective: str = "macro-f1", seed: int = 0) -> None:
        self.objective, self.seed = objective, seed

    def fit(self, start: PromptProgram, rows: pd.DataFrame, objective: Objective) -> Program:
        raise NotImplementedError

    def compile(
        self,
        student: Any,
        *,
        trainset: Sequence[Any],
        valset: Sequence[Any] | None = None,
        **_: Any,
    ) -> Any:
        """The student is a `PromptProgram`, or any module with one predictor whose output is a
        `Literal` of labels or a list of those. That one runs on DSPy's configured model."""
        examples = [*trainset, *(valset or [])]
        if isinstance(student, PromptProgram):
            objective = Objective.parse(self.objective, student.task)
            return self.fit(student, as_rows(examples), objective)
        adopted = Adopted(student)
        rows = pd.DataFrame(map(adopted.row, examples))
        objective = Objective.parse(self.objective, adopted.program.task)
        adopted.program = self.fit(adopted.program, rows, objective)
        return adopted

    @staticmethod
    def load(student: Any, path: str | Path) -> "Adopted":
        """What `compile` made of this student, from the JSON file that its `save` wrote."""
        adopted = Adopted(student)
        adopted.load(path)
        return adopted


class Adopted(dspy.Module):  # type: ignore[misc]
    """Our `program` under a plain DSPy signature's names. The first input is the text."""

    def __init__(self, student: Any) -> None:
        super().__init__()
        predictors = student.predictors()
        outputs = [
            (predictor, name, field)
            for predictor in predictors
            for name, field in predictor.signature.output_fields.items()
            if _labels(field.annotation)
        ]
        if len(predictors) != 1 or len(outputs) != 1:
            raise UnstickError(
                "The student needs one predictor, with one output that is a Literal of labels, "
                "or a list of such a Literal."
            )
        [(predictor, self.output, field)] = outputs
        self.inputs = list(predictor.signature.input_fields)
        self.labels = {str(label): label for label in _labels(field.annotation)}
        described = field.json_schema_extra["desc"]
        task = Task(
            labels=dict.fromkeys(self.labels, ""),
            definition="" if described == f"${{{self.output}}}" else described,
            multilabel=get_origin(field.annotation) is list,
        )
        program = hand_written(task, as_model(predictor.lm or dspy.settings.lm), task.definition)
        instruction = predictor.signature.instructions
        if not instruction.startswith("Given the fields"):
            program = program.varied(instruction=instruction)
        self.program: Any = program

    def dump_state(self, json_mode: bool = True) -> Any:
        return self.program.dump_state()

    def load_state(self, state: dict[str, Any], **options: Any) -> None:
        kind = Panel if state["kind"] == Panel.kind else PromptProgram
        program = kind.__new__(kind)
        Program.__init__(program, self.program.task, self.program.model)
        program.load_state(state)
        self.program = program

    def row(self, example: Any) -> dict[str, Any]:
        gold = example[self.output]
        gold = list(map(str, gold)) if self.program.task.multilabel else str(gold)
        return self._item(example) | {"gold": gold}

    def forward(self, **inputs: Any) -> dspy.Prediction:
        answer = dict(self.program(**self._item(inputs)))
        label = answer.pop("label")
        own = (
            [self.labels[name] for name in label]
            if isinstance(label, list)
            else self.labels.get(label)
        )
        return dspy.Prediction(**(answer | {self.output: own}))

    def _item(self, inputs: Any) -> dict[str, Any]:
        text, *others = self.inputs
        beside = "\n".join(f"{name}: {inputs[name]}" for name in others)
        return {"text": str(inputs[text]), "beside": beside}


def _labels(annotation: Any) -> tuple[Any, ...]:
    if get_origin(annotation) is list:
        [annotation] = get_args(annotation)
    return get_args(annotation) if get_origin(annotation) is Literal else ()

"""Makes a Program of a user's own DSPy module."""

import inspect
from typing import Any, Literal

import dspy

from unstick.data.cells import key
from unstick.data.columns import field_name
from unstick.errors import UnstickError
from unstick.models.base import Model
from unstick.models.lm import as_lm, as_model
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.adapter import Style, answer_word
from unstick.programs.prompts.signature import (
    LABEL,
    Interface,
    choices,
    description,
    instruction_of,
    takes_several,
)
from unstick.task import Columns, Task, as_yes_or_no


def input_names(module: Any) -> list[str]:
    """The arguments of its `forward` or, if that takes any, its first predictor's inputs."""
    parameters = list(inspect.signature(type(module).forward).parameters.values())[1:]
    named = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return named or list(module.predictors()[0].signature.input_fields)


def task_of(module: Any) -> Task:
    """The Task that a module's last choice describes. Its first input is the text."""
    for predictor in reversed(module.predictors()):
        for name, field in reversed(predictor.signature.output_fields.items()):
            if values := choices(field):
                text, *shown = input_names(module)
                return Task(
                    labels=dict.fromkeys(map(str, values), ""),
                    definition=description(name, field) or instruction_of(predictor.signature),
                    multilabel=takes_several(field),
                    columns=Columns(text=text, show=shown),
                )
    raise UnstickError(
        f"{type(module).__name__} needs an output that is a Literal of labels, or a list of one."
    )


def adopt(module: Any, task: Task, model: Model) -> PromptProgram:
    """A Program of a copy of the module. A predictor with an LM of its own keeps it."""
    module = module.deepcopy()
    module._compiled = False  # Or DSPy would hide its predictors from us and from optimizers.
    output, values, docstring = LABEL, {name: name for name in task.labels}, ""
    for predictor in module.predictors():
        own = as_model(predictor.lm) if predictor.lm else model
        predictor.lm = as_lm(model if own.name == model.name else own.spend_from(model.budget))
        for name, field in predictor.signature.output_fields.items():
            if field.annotation is str and name in (LABEL, *map(field_name, task.columns.label)):
                label: Any = Literal[tuple(task.names)]
                kind = list[label] if task.multilabel else label
                predictor.signature = predictor.signature.with_updated_fields(name, type_=kind)
            if found := _label_values(predictor.signature.output_fields[name], task):
                output, values, docstring = name, found, instruction_of(predictor.signature)

    interface = Interface(_match_inputs(module, task), output, values)
    words = as_yes_or_no(task) or tuple(map(answer_word, values.values()))
    style = Style(words, informed=False, docstring=docstring)
    program = PromptProgram(task, model, module, style, interface)
    if program.predict is None and type(module) in (dspy.Predict, dspy.ChainOfThought):
        raise UnstickError(
            f"No output of {type(module).__name__} is a Literal of the labels "
            f"({', '.join(task.labels)}), or is called `label`."
        )
    if program.model is not model:
        raise UnstickError(
            f"{type(module).__name__} labels with its own LM, {program.model.name}, and this run "
            f"measures {model.name}. Pass that LM as `model`, or leave it unset."
        )
    return program


def _label_values(field: Any, task: Task) -> dict[str, Any]:
    """For each of the Task's labels, the field's value, if the field chooses among just those."""
    values = {key(str(value)): value for value in choices(field)}
    if takes_several(field) == task.multilabel and values.keys() == set(map(key, task.labels)):
        return {name: values[key(name)] for name in task.labels}
    return {}


def _match_inputs(module: Any, task: Task) -> dict[str, str]:
    names, shown = input_names(module), {field_name(c): c.strip() for c in task.columns.show}
    texts = [name for name in names if field_name(name) not in shown] if len(names) > 1 else names
    if len(texts) != 1:
        raise UnstickError(
            f"The inputs of {type(module).__name__} are {', '.join(names)}. One must be the text, "
            "and each of the others a column of that name."
        )
    return {texts[0]: "text"} | {n: shown[field_name(n)] for n in names if n != texts[0]}

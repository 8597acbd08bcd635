"""A Task as a `dspy.Signature`, and the names under which a Program is called."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args, get_origin

import dspy
import pandas as pd

from unstick.data.columns import field_name
from unstick.programs.prompts.prompt import Item
from unstick.task import Task

LABEL = "label"


@dataclass(frozen=True)
class Interface:
    """A Program's fields, as DSPy sees them."""

    #: For each input field, the column that it shows. The first is the text.
    inputs: dict[str, str]
    output: str
    #: For each of the Task's labels, the output's value.
    values: dict[str, Any]

    @classmethod
    def of(cls, task: Task) -> Self:
        inputs = {"text": "text"}
        for column in task.columns.show:
            name = field_name(column)
            is_free = name[:1].isalpha() and name not in (*inputs, *dir(dspy.Signature), LABEL)
            inputs[name if is_free else f"column_{len(inputs)}"] = column.strip()
        return cls(inputs, LABEL, {name: name for name in task.labels})

    def signature(self, several: bool, instruction: str, definition: str) -> Any:
        """Optimizers rewrite only the instruction, so the definition describes the output."""
        text, *shown = self.inputs
        label: Any = Literal[tuple(self.values.values())]
        fields: dict[str, Any] = {text: (str, dspy.InputField())}
        fields |= {name: (str, dspy.InputField(default="")) for name in shown}
        fields[self.output] = (list[label] if several else label, dspy.OutputField(desc=definition))
        return dspy.Signature(fields, instruction)

    def item(self, fields: Mapping[str, Any], names: Iterable[str] = ()) -> Item:
        """The Item in a call's inputs, or in those of a predictor that has these `names`."""
        main = next(iter(self.inputs))
        text, *shown = sorted(names or self.inputs, key=lambda name: name != main)
        cells = {name: str(fields[name]).strip() for name in shown if fields.get(name) is not None}
        lines = [f"{self.inputs.get(name, name)}: {cell}" for name, cell in cells.items() if cell]
        return Item(str(fields.get(text) or ""), "\n".join(lines))

    def fields(self, item: Item, shown: list[str]) -> dict[str, str]:
        """A call's inputs, from an Item that has a line for each of the `shown` columns."""
        lines = "".join(rf"(?:{re.escape(column.strip())}: (.*?)(?:\n|$))?" for column in shown)
        found = re.fullmatch(lines, item.beside, re.DOTALL)
        cells = dict(zip(map(str.strip, shown), found.groups("") if found else (), strict=False))
        text, *others = self.inputs
        return {text: item.text} | {name: cells.get(self.inputs[name], "") for name in others}

    def value(self, label: Any) -> Any:
        """The output for a label, or for a list of labels."""
        is_one = label is None or isinstance(label, str)
        return self.values.get(label) if is_one else [self.values[name] for name in label]

    def label(self, value: Any) -> Any:
        """The reverse of `value`, or None for what is no label."""
        if isinstance(value, list | tuple):
            labels = list(map(self.label, value))
            return None if None in labels else labels
        return next((n for n, own in self.values.items() if str(value) in (n, str(own))), None)

    def example(self, example: Any, shown: list[str]) -> Any:
        """One of `as_examples`, under these names. Any other example stays as it is."""
        if "beside" not in example or "beside" in self.inputs:
            return example
        fields = self.fields(Item(example["text"], example["beside"]), shown)
        outputs = dict.fromkeys([LABEL, self.output], self.value(example[LABEL]))
        return dspy.Example(**fields, **outputs).with_inputs(*fields)

    def rows(self, examples: Iterable[Any]) -> pd.DataFrame:
        """Labelled rows, from examples under these names."""
        rows = [(*self.item(e)[:2], self.label(e.get(self.output, e.get(LABEL)))) for e in examples]
        return pd.DataFrame(rows, columns=["text", "beside", "gold"])


def choices(field: Any) -> tuple[Any, ...]:
    """The values that a field chooses among: a Literal's, those of a list of one, or a bool's."""
    kind = get_args(field.annotation)[0] if takes_several(field) else field.annotation
    return (True, False) if kind is bool else get_args(kind) if get_origin(kind) is Literal else ()


def takes_several(field: Any) -> bool:
    return get_origin(field.annotation) is list


def description(name: str, field: Any) -> str:
    """Without the placeholder that DSPy puts in place of none."""
    described = field.json_schema_extra.get("desc") or ""
    return "" if described == f"${{{name}}}" else str(described)


def instruction_of(signature: Any) -> str:
    """Without the sentence that DSPy puts in place of none."""
    own = str(signature.instructions)
    return "" if re.fullmatch(r"Given the fields .*, produce the fields .*\.", own) else own

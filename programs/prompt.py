"""A prompt's parts, and the one function that renders them: for scoring, DSPy and export alike."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from unstick.programs.models.base import Answers

NONE_APPLIES = "none"
ASK_FOR_CONFIDENCE = (
    "Reply with the answer, then your confidence from 0 to 100, in the form: answer | confidence"
)


class Item(NamedTuple):
    """A text, and the columns shown beside it."""

    text: str
    beside: str = ""


class Example(NamedTuple):
    item: Item
    #: Positions among the Task's labels.
    labels: tuple[int, ...]


class Layout(NamedTuple):
    before: str
    item: str


LAYOUTS = {
    "options": Layout("{instruction}\nOptions: {options}", "{beside}\nText: {text}\nAnswer:"),
    "question": Layout("{instruction}\nIs it {either}?", "{beside}\nText: {text}\nAnswer:"),
    "quoted": Layout("{instruction} Answer {either}.", '{beside}\n"{text}"\nAnswer:'),
    "text-first": Layout(
        "", '{beside}\nText: "{text}"\n{instruction}\nOptions: {options}\nAnswer:'
    ),
}


@dataclass(frozen=True)
class Prompt:
    instruction: str
    #: The answer word for each of the Task's labels.
    words: tuple[str, ...]
    descriptions: tuple[str, ...] = ()
    context: str = ""
    definition: str = ""
    examples: tuple[Example, ...] = ()
    layout: str = "options"
    #: A user's own prompt, which takes the layout's place.
    template: str = ""
    several: bool = False
    stated_confidence: bool = False
    #: The labels on offer, where not all of them are.
    shortlist: tuple[int, ...] = ()

    @property
    def offered(self) -> tuple[int, ...]:
        return self.shortlist or tuple(range(len(self.words)))

    @property
    def answers(self) -> Answers:
        words = tuple(self.words[label] for label in self.offered)
        return Answers((*words, self._none) if self.several else words, self.several)

    @property
    def _none(self) -> str:
        taken = NONE_APPLIES in map(str.casefold, self.words)
        return "no label" if taken else NONE_APPLIES

    def without_last_example(self) -> "Prompt":
        return replace(self, examples=self.examples[:-1])

    def render(self, item: Item) -> str:
        *others, last = words = self.answers.words
        values = {
            "instruction": self.instruction,
            "definition": self.definition,
            "options": ", ".join(words),
            "either": f"{', '.join(others)} or {last}",
        }
        layout = LAYOUTS[self.layout]

        def show(form: str, item: Item) -> str:
            # On one line, a text cannot pass for the prompt's own "Text:" or "Answer:" lines.
            text = " ".join(item.text.split())
            return _fill(form, values | {"text": text, "beside": item.beside}).lstrip("\n")

        ask = ASK_FOR_CONFIDENCE if self.stated_confidence else ""
        if "{text}" in self.template:
            lines = [
                "" if "{beside}" in self.template else item.beside,
                show(self.template, item),
                ask,
            ]
        elif self.template:
            shown = item._replace(beside="") if "{beside}" in self.template else item
            lines = [show(self.template, item), ask, show(layout.item, shown)]
        else:
            lines = [*self._preamble(), _fill(layout.before, values), ask]
            for example in self.examples:
                answer = ", ".join(self.words[label] for label in example.labels) or self._none
                lines.append(f"{show(layout.item, example.item)} {answer}")
            lines.append(show(layout.item, item))
        return "\n".join(filter(None, lines))

    def _preamble(self) -> list[str]:
        described = [
            f"{self.words[label]}: {self.descriptions[label]}"
            for label in self.offered
            if self.descriptions and self.descriptions[label]
        ]
        return [self.context, self.definition and f"Definition: {self.definition}", *described]


def _fill(form: str, values: dict[str, str]) -> str:
    """One pass, so that braces in a text or in a user's prompt stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), form)

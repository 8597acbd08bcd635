"""A prompt's parts, and the one function that renders them: for scoring, DSPy and export alike."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from unstick.models.base import Answers, ChatPrompt, Prefilled

PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Item(NamedTuple):
    """A text, the lines shown beside it, and the lines that the Model has written about it."""

    text: str
    beside: str = ""
    written: str = ""


class Example(NamedTuple):
    """An item with its answer."""

    item: Item
    #: Positions among the answer words.
    labels: tuple[int, ...]


@dataclass(frozen=True)
class Wording:
    """All of a prompt's words that are Unstick's. An export stores them, and so never changes."""

    before: str = "{instruction}\nOptions: {options}"
    item: str = "{beside}\nText: {text}"
    cue: str = "Answer:"
    definition: str = "Definition: {definition}"
    rules: str = "Rules:\n- {rules}"
    either: str = "{others} or {last}"
    #: The answer that no label applies. The second is for a Task with a label called the first.
    none: tuple[str, str] = ("none", "no label")
    confidence: str = (
        "Reply with the answer, then your confidence from 0 to 100, in the form: "
        "answer | confidence"
    )
    write: str = "For the last text, write only the {name}, briefly. {description}"


LAYOUTS = {
    "options": Wording(),
    "question": Wording("{instruction}\nIs it {either}?"),
    "quoted": Wording("{instruction} Answer {either}.", '{beside}\n"{text}"'),
    "text-first": Wording("", '{beside}\nText: "{text}"\n{instruction}\nOptions: {options}'),
}


@dataclass(frozen=True)
class Prompt:
    """All of a prompt but its item."""

    instruction: str
    #: The answer word for each label. A prompt that only asks for a text has none.
    words: tuple[str, ...]
    descriptions: tuple[str, ...] = ()
    context: str = ""
    definition: str = ""
    rules: tuple[str, ...] = ()
    examples: tuple[Example, ...] = ()
    wording: Wording = LAYOUTS["options"]
    #: A user's own prompt, which takes the place of all but the rules, examples and instruction.
    template: str = ""
    several: bool = False
    stated_confidence: bool = False
    #: Whether the examples and the item begin the Model's reply, which spares each item the chat
    #: template's closing tokens.
    prefill: bool = False
    #: The labels on offer, where not all of them are.
    shortlist: tuple[int, ...] = ()
    #: The name and description of a field to write, in place of choosing an answer.
    to_write: tuple[str, str] | None = None

    @property
    def offered(self) -> tuple[int, ...]:
        return self.shortlist or tuple(range(len(self.words)))

    @property
    def answers(self) -> Answers:
        words = tuple(self.words[label] for label in self.offered)
        return Answers((*words, self._none) if self.several else words, self.several)

    @property
    def _none(self) -> str:
        return self.wording.none[self.wording.none[0] in map(str.casefold, self.words)]

    def render(self, item: Item) -> str:
        """The whole prompt as one text."""
        return str(self.chat(item))

    def chat(self, item: Item) -> ChatPrompt:
        """The prompt as it is sent."""
        wording, words = self.wording, self.answers.words
        either = {"others": ", ".join(words[:-1]), "last": "".join(words[-1:])}
        values = {"instruction": self.instruction, "definition": self.definition}
        values |= {"options": ", ".join(words), "either": fill(wording.either, either)}

        def show(form: str, item: Item) -> str:
            # On one line, a text cannot pass for the prompt's own "Text:" or "Answer:" lines.
            text = " ".join(item.text.split())
            return fill(form, values | {"text": text, "beside": item.beside}).lstrip("\n")

        cue, request = wording.cue, wording.confidence if self.stated_confidence else ""
        if self.to_write:
            name, description = self.to_write
            request = fill(wording.write, {"name": name, "description": description}).strip()
            cue = f"{name.capitalize()}:"
        examples = []
        for example in self.examples:
            answer = ", ".join(self.words[label] for label in example.labels) or self._none
            examples += [show(wording.item, example.item), example.item.written]
            examples.append(f"{wording.cue} {answer}" if words else "")

        rules = fill(wording.rules, {"rules": "\n- ".join(self.rules)}) if self.rules else ""
        unplaced = item._replace(beside="") if "{beside}" in self.template else item
        begun = [*examples, show(wording.item, unplaced), item.written, cue]
        if "{text}" in self.template:
            lines = [rules, self.instruction, *examples, unplaced.beside, show(self.template, item)]
            begun = [cue * self.prefill]
        elif self.template:
            lines = [show(self.template, item), rules, self.instruction]
        else:
            question = fill(wording.before, values) if words else self.instruction
            lines = [self.context, self.definition and fill(wording.definition, values)]
            lines += [*self._described_labels(), rules, question]
        chat = Prefilled(*("\n".join(filter(None, part)) for part in ([*lines, request], begun)))
        if self.prefill and not chat.message:
            return Prefilled(chat.prefill.removesuffix(f"\n{cue}"), cue)
        return chat if self.prefill else str(chat)

    def _described_labels(self) -> list[str]:
        described = [at for at in self.offered if self.descriptions and self.descriptions[at]]
        return [f"{self.words[label]}: {self.descriptions[label]}" for label in described]


def fill(form: str, values: dict[str, str]) -> str:
    """One pass, so that braces in a text or in a user's prompt stay as they are."""
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), form)

"""The Program that asks a Model one question about each text."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress, groupby
from typing import Any, Literal, Self

import dspy
import numpy as np
import pandas as pd

from unstick.programs import window
from unstick.programs.checks import mark_unreadable, unreadable
from unstick.programs.embeddings import DEFAULT_ENCODER, Encoder, nearest
from unstick.programs.language import choose_encoder
from unstick.programs.models.base import Model, Reply
from unstick.programs.models.bridge import CompactAdapter, as_lm
from unstick.programs.models.writing import write_answers
from unstick.programs.predictions import Scores
from unstick.programs.program import Arrays, Program, as_items
from unstick.programs.prompt import Example, Item, Prompt
from unstick.programs.task import Task

SHORTLIST = 16
# A preview counts the tokens of so many texts of each order of length.
TEXTS_TO_SIZE = 16


@dataclass(frozen=True)
class Form:
    """The parts of a prompt that DSPy's signature and examples do not hold."""

    #: The answer word for each label.
    words: tuple[str, ...]
    layout: str = "options"
    #: Whether to show the Task's context line and label descriptions.
    informed: bool = True
    template: str = ""
    #: Whether the Model writes its answer, which is then read, in place of being scored.
    written: bool = False
    #: The name and revision of the encoder that shortlists labels.
    encoder: str = DEFAULT_ENCODER
    encoder_revision: str | None = None


class PromptProgram(Program):
    """Its signature holds the instruction, which optimizers may rewrite, and, in the description
    of the output field, the definition, which they leave alone."""

    kind = "prompt"
    model: Model

    def __init__(
        self,
        task: Task,
        model: Model,
        instruction: str,
        form: Form,
        definition: str = "",
        examples: Iterable[Any] = (),
    ) -> None:
        super().__init__(task, model)
        self.form = form
        label: Any = Literal[tuple(task.names)]
        fields = {
            "text": (str, dspy.InputField()),
            "beside": (str, dspy.InputField(default="")),
            "label": (list[label] if task.multilabel else label, dspy.OutputField(desc=definition)),
        }
        self.predict = dspy.Predict(dspy.Signature(fields, instruction))
        self.predict.demos = list(examples)

    @property
    def instruction(self) -> str:
        return str(self.predict.signature.instructions)

    @property
    def definition(self) -> str:
        return str(self.predict.signature.output_fields["label"].json_schema_extra["desc"])

    @property
    def examples(self) -> tuple[Example, ...]:
        return tuple(map(self._example, self.predict.demos))

    def varied(self, **changes: Any) -> "PromptProgram":
        """A Program with another instruction, form, definition or examples."""
        current = {
            "instruction": self.instruction,
            "form": self.form,
            "definition": self.definition,
            "examples": self.predict.demos,
        }
        return PromptProgram(self.task, self.model, **(current | changes))

    def for_texts(self, texts: Iterable[str]) -> "PromptProgram":
        """The same prompt, with an encoder for these training texts if it may need a shortlist."""
        if len(self.task.labels) <= SHORTLIST or self.model.window is None:
            return self
        encoder = choose_encoder(texts)
        form = replace(self.form, encoder=encoder.name, encoder_revision=encoder.revision)
        return self.varied(form=form)

    @property
    def _shortlist_encoder(self) -> Encoder:
        return Encoder(self.form.encoder, self.form.encoder_revision)

    @property
    def prompt(self) -> Prompt:
        """As asked for, before it is made to fit the window."""
        task, form = self.task, self.form
        descriptions = []
        for word, (name, description) in zip(form.words, task.labels.items(), strict=True):
            # A number that stands for a label needs saying which.
            meaning = name if word.isdigit() and word != name else ""
            descriptions.append(
                ": ".join(filter(None, [meaning, description if form.informed else ""]))
            )
        return Prompt(
            instruction=self.instruction,
            words=form.words,
            descriptions=tuple(descriptions),
            context=task.context if form.informed else "",
            definition=self.definition,
            examples=self.examples,
            layout=form.layout,
            template=form.template,
            several=task.multilabel,
            stated_confidence=self.model.states_confidence(task.multilabel),
        )

    @property
    def shortlists(self) -> bool:
        bare = replace(self.prompt, examples=())
        return len(bare.words) > SHORTLIST and window.is_crowded(bare, self.model)

    @property
    def has_one_prompt(self) -> bool:
        """Whether every text gets the same prompt, which can then be used without Unstick."""
        return not self.shortlists

    @property
    def fitted_prompt(self) -> Prompt:
        """As sent, except that a shortlist differs from text to text."""
        shortlist = tuple(range(SHORTLIST)) if self.shortlists else ()
        return window.fit_examples(replace(self.prompt, shortlist=shortlist), self.model)

    @property
    def fits(self) -> bool:
        try:
            return bool(self.fitted_prompt)
        except window.TooLongError:
            return False

    def forward(self, text: str, beside: str = "") -> dspy.Prediction:
        with dspy.context(adapter=CompactAdapter(lambda: self._answer(Item(text, beside)))):
            return self.predict(text=text, beside=beside, lm=as_lm(self.model))

    def ask(self, items: Sequence[Item], state: bool = False) -> tuple[Scores, list[Reply]]:
        """Evidence for a panel, which makes its own decision."""
        return self._send(self._prompts(items), items, state)

    def _send(
        self,
        prompts: Sequence[Prompt],
        items: Sequence[Item],
        state: bool = False,
        decides: bool = False,
    ) -> tuple[Scores, list[Reply]]:
        rendered, shortened = window.fit_texts(prompts, items, self.model)
        answers = [prompt.answers for prompt in prompts]
        if self.form.written:
            replies = write_answers(self.model, rendered, answers)
        else:
            replies = self.model.score(rendered, answers, state)
        scores = self._as_scores(prompts, replies)
        if decides and self.model.rounding and not self.form.written:
            self._settle_close_calls(scores, prompts, rendered)
        scores.shortened[:] = shortened
        texts = [item.text for item in items]
        mark_unreadable(scores, unreadable(self.model.readable_share, texts))
        if any(prompt.shortlist for prompt in prompts):
            # Labels chosen for a text that the encoder cannot read are arbitrary.
            encoder = self._shortlist_encoder
            mark_unreadable(scores, unreadable(partial(encoder.readable_share, alphabet=""), texts))
            scores.shortened[encoder.shortens(texts)] = True
        return scores, replies

    def _settle_close_calls(
        self, scores: Scores, prompts: Sequence[Prompt], rendered: Sequence[str]
    ) -> None:
        """Rounding must not decide a label, so what is near the rule's cut is scored again."""
        close = self.rule.gaps(scores.probabilities) < self.model.rounding
        if close.any():
            asked = list(compress(prompts, close))
            again = self.model.unrounded.score(
                list(compress(rendered, close)), [prompt.answers for prompt in asked]
            )
            scores.place(close, self._as_scores(asked, again))

    def _as_scores(self, prompts: Sequence[Prompt], replies: Sequence[Reply]) -> Scores:
        scores = Scores.blank(len(replies), len(self.task.labels))
        scores.status[:] = [reply.status for reply in replies]
        for row, prompt, reply in zip(scores.probabilities, prompts, replies, strict=True):
            if reply.status == "ok":
                row[:] = 0.0
                row[list(prompt.offered)] = reply.probabilities[: len(prompt.offered)]
        return scores

    def _score(self, items: list[Item]) -> Scores:
        return self._send(self._prompts(items), items, decides=True)[0]

    def _prompts(self, items: Sequence[Item]) -> list[Prompt]:
        if not self.shortlists:
            return [self.fitted_prompt] * len(items)
        encoder, prompt = self._shortlist_encoder, self.prompt
        labels = encoder.embed([f"{name}. {about}" for name, about in self.task.labels.items()])
        closest = nearest(encoder.embed([item.text for item in items]), labels, SHORTLIST)
        return [
            window.fit_examples(replace(prompt, shortlist=tuple(row)), self.model)
            for row in np.sort(closest).tolist()
        ]

    def _example(self, demo: Any) -> Example:
        labels = np.flatnonzero(self.task.encode([demo["label"]])[0])
        return Example(Item(demo["text"], demo.get("beside", "")), tuple(labels.tolist()))

    def describe(self) -> str:
        beside = "{beside}" if self.task.columns.show else ""
        return self.fitted_prompt.render(Item("{text}", beside))

    def workload(self, rows: pd.DataFrame, count: int) -> tuple[int, int]:
        """Texts are sampled within each doubling of length, so that a few long ones count."""
        items = sorted(as_items(rows), key=_size)
        parts = [
            part
            for _, alike in groupby(items, key=lambda item: _size(item).bit_length())
            for part in _split(list(alike), TEXTS_TO_SIZE)
        ]
        typical = [part[len(part) // 2] for part in parts]
        rendered, _ = window.fit_texts([self.fitted_prompt] * len(parts), typical, self.model)
        tokens = np.average(self.model.count_tokens(rendered), weights=list(map(len, parts)))
        return count, int(count * tokens)

    def holds(self) -> str:
        count = len(self.predict.demos)
        return f"The {count} examples of the prompt, word for word." if count else ""

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.shortlists:
            notes.append(
                f"The {len(self.task.labels)} labels do not fit the model's window, so each text "
                f"is offered the {SHORTLIST} nearest to it by sentence embedding."
            )
            notes += self._shortlist_encoder.notes()
        asked, kept = len(self.examples), len(self.fitted_prompt.examples)
        if kept < asked:
            notes.append(f"Only {kept} of its {asked} examples fit the model's window.")
        return notes

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        examples = [
            {"text": demo["text"], "beside": demo.get("beside", ""), "label": demo["label"]}
            for demo in self.predict.demos
        ]
        return {
            "instruction": self.instruction,
            "definition": self.definition,
            "form": asdict(self.form),
            "examples": examples,
        }, {}

    @classmethod
    def from_parts(cls, task: Task, model: Any, settings: dict[str, Any], arrays: Arrays) -> Self:
        form = Form(**(settings["form"] | {"words": tuple(settings["form"]["words"])}))
        examples = [dspy.Example(**example) for example in settings["examples"]]
        return cls(task, model, settings["instruction"], form, settings["definition"], examples)


def _size(item: Item) -> int:
    return len("".join(item).encode())


def _split(items: list[Item], most: int) -> list[list[Item]]:
    step = -(-len(items) // most)
    return [items[start : start + step] for start in range(0, len(items), step)]

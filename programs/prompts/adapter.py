"""The DSPy adapter that writes compact prompts, and scores a choice in place of writing it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy.lm15 import Config, Request

from unstick.models.base import ChatPrompt, Model, Reply
from unstick.models.encoders.embeddings import DEFAULT_ENCODER
from unstick.models.lm import ModelLM, as_lm, as_messages, as_model
from unstick.programs.prompts import window
from unstick.programs.prompts.prompt import LAYOUTS, PLACEHOLDER, Example, Item, Prompt, Wording
from unstick.programs.prompts.shortlist import Shortlist
from unstick.programs.prompts.signature import (
    Interface,
    choices,
    description,
    instruction_of,
    takes_several,
)
from unstick.programs.prompts.window import Query
from unstick.task import Task

ONE_LABEL, SEVERAL_LABELS = "Which label fits the text?", "Which of the labels fit the text?"
FIELD_TOKENS = 150


@dataclass(frozen=True)
class Style:
    """The parts of a prompt that a signature and its demos do not hold."""

    #: The answer word for each of the Task's labels.
    words: tuple[str, ...]
    wording: Wording = LAYOUTS["options"]
    #: Whether to show the Task's context line and label descriptions.
    informed: bool = True
    #: A user's own prompt, or their signature's docstring. An optimizer cannot take either away.
    template: str = ""
    docstring: str = ""
    #: Additions to the codebook, a sentence each.
    rules: tuple[str, ...] = ()
    #: Whether the Model writes its answer, which is then read, in place of being scored.
    written: bool = False
    #: Whether a Model that takes a prefill gets one.
    prefill: bool = True
    #: Whether a long text is read in windows. Exports of format 1 read only its start.
    reads_whole: bool = True
    #: The name and revision of the encoder that shortlists labels.
    encoder: str = DEFAULT_ENCODER
    encoder_revision: str | None = None


@dataclass(frozen=True, kw_only=True)
class Formatted(dspy.adapters.Prompt):  # type: ignore[misc]
    """The messages for DSPy, with the Query that they hold."""

    query: Query


class NoAnswerError(Exception):
    """The Model gave a predictor no usable reply. Its one argument is the reply's status."""


class CompactAdapter(dspy.Adapter):  # type: ignore[misc]
    """Asks for a signature's outputs in turn: it scores each choice, and has each text written.

    DSPy's own adapters write a prompt several times longer, which small models cannot follow, and
    give no probabilities. A signature with outputs of other types is left to them.
    """

    def __init__(self, task: Task, interface: Interface, style: Style, model: Model) -> None:
        super().__init__()
        self.task, self.interface, self.style, self.model = task, interface, style, model
        self.shortlist = Shortlist(task, style.encoder, style.encoder_revision)
        #: Each answer about the Task's labels so far.
        self.answered: list[tuple[Query, Reply]] = []
        self.shortened = False

    @staticmethod
    def supports(signature: Any) -> bool:
        outputs = signature.output_fields.values()
        return all(choices(field) or field.annotation in (str, dspy.Reasoning) for field in outputs)

    @property
    def prefills(self) -> bool:
        return self.style.prefill and not self.style.written and self.model.takes_prefill

    def is_label(self, field: Any) -> bool:
        return set(choices(field)) == set(self.interface.values.values())

    def format(self, signature: Any, demos: Sequence[Any], inputs: Mapping[str, Any]) -> Formatted:
        """The request for the first output that is not among the `inputs`."""
        name = next(name for name in signature.output_fields if name not in inputs)
        prompt, item = self.prompt(signature, demos, name), self._item(signature, inputs, name)
        [query] = self.queries(prompt, [item])
        return Formatted(messages=as_messages(query.chat), query=query)

    def parse(self, signature: Any, completion: str) -> dict[str, Any]:
        """The outputs, from a line for each."""
        values: dict[str, Any] = {}
        lines = completion.split("\n")
        for (name, field), line in zip(signature.output_fields.items(), lines, strict=False):
            options = self._options(field).items()
            named = [value for value, word in options if f", {word}, " in f", {line}, "]
            exact = [value for value, word in options if word == line]
            values[name] = named if takes_several(field) else exact[0] if options else line
        return values

    def __call__(
        self, lm: Any, lm_kwargs: dict[str, Any], signature: Any, demos: Any, inputs: Any
    ) -> list[dict[str, Any]]:
        self.model = as_model(lm)
        settings = lm.kwargs | lm_kwargs
        lm = lm if isinstance(lm, ModelLM) else as_lm(self.model)
        if not self.supports(signature):
            return list(dspy.XMLAdapter()(lm, lm_kwargs, signature, demos, inputs))
        given = {name: inputs.get(name) for name in signature.input_fields}
        config = Config(settings.get("max_tokens") or FIELD_TOKENS, settings.get("temperature"))
        seeds = (n + (settings.get("seed") or 0) for n in range(settings.get("n") or 1))
        return [self._outputs(lm, replace(config, seed=n), signature, demos, given) for n in seeds]

    def _outputs(self, lm: Any, config: Config, signature: Any, demos: Any, inputs: Any) -> Any:
        lines: list[str] = []
        outputs: dict[str, Any] = {}
        for field in signature.output_fields.values():
            formatted = self.format(signature, demos, inputs | outputs)
            query, answers = formatted.query, formatted.query.prompt.answers
            scoring = {"answers": {"words": list(answers.words), "several": answers.several}}
            own = Config(extensions=scoring) if choices(field) else config
            response = lm(Request(model=lm.model, messages=formatted.messages, config=own))
            reply = Reply.model_validate(response.provider_data)
            if reply.status != "ok":
                raise NoAnswerError(reply.status)
            if self.is_label(field):
                self.answered.append((query, reply))
            # A model may go on to give the answer, and to make up the next example.
            end = re.search(rf"(?m)^\W*(Text:|{re.escape(self.style.wording.cue)})", reply.text)
            self.shortened |= query.shortened or (reply.cut_off and not end)
            written = " ".join(reply.text[: end.start() if end else None].split())
            lines.append(response.text or "" if choices(field) else written)
            outputs = self.parse(signature, "\n".join(lines))
        return outputs

    def queries(self, prompt: Prompt, items: Sequence[Item], examples: Any = None) -> list[Query]:
        """What `format` gives, for many items at once. `examples` holds each item's own."""
        prompts = [prompt] * len(items)
        if prompt.words == self.style.words and self.shortlist.is_needed(prompt, self.model):
            prompts = self.shortlist.narrowed(prompt, items)
        if examples:
            prompts = [replace(p, examples=own) for p, own in zip(prompts, examples, strict=True)]
        return window.fit(prompts, items, self.model)

    def prompt(self, signature: Any, demos: Sequence[Any], name: str | None = None) -> Prompt:
        """The Prompt for one output, by default the last, before it is made to fit the window."""
        outputs, style, task = signature.output_fields, self.style, self.task
        name = name or list(outputs)[-1]
        # A text is written with the choice that it leads to in view.
        later = list(outputs)[list(outputs).index(name) :]
        asked = next((other for other in later if choices(outputs[other])), name)
        field, instruction = outputs[asked], instruction_of(signature)
        options, several = self._options(field), takes_several(field)
        about = [(n, description(n, f)) for n, f in signature.input_fields.items()]
        context = [f"{self.interface.inputs.get(n, n)}: {text}" for n, text in about if text]
        is_choice = bool(choices(outputs[name]))
        stated = is_choice and self.model.states_confidence(several)
        prompt = Prompt(
            instruction or (SEVERAL_LABELS if several else ONE_LABEL if options else ""),
            tuple(options.values()),
            context="\n".join(context),
            definition=description(asked, field) if options else "",
            examples=self.examples(signature, demos, asked),
            wording=style.wording,
            several=several,
            stated_confidence=stated,
            prefill=is_choice and not stated and self.prefills,
            to_write=None if is_choice else (name, description(name, outputs[name])),
        )
        if not self.is_label(field):
            return prompt
        prompt = replace(prompt, rules=style.rules)
        if style.template:
            needed = {"text", *PLACEHOLDER.findall(style.template)}
            is_rewrite = needed <= set(PLACEHOLDER.findall(instruction))
            added = "" if is_rewrite else instruction.replace(style.template, "").strip()
            template = instruction if is_rewrite else style.template
            return replace(prompt, template=template, instruction=added)
        context = [task.context * style.informed, *context]
        context.append(style.docstring * (style.docstring not in instruction))
        about_labels = []
        for word, (label, text) in zip(style.words, task.labels.items(), strict=True):
            # A number that stands for a label needs saying which.
            meaning = label if word.isdigit() and word != label else ""
            about_labels.append(": ".join(filter(None, [meaning, text * style.informed])))
        lines = "\n".join(filter(None, context))
        return replace(prompt, context=lines, descriptions=tuple(about_labels))

    def examples(self, signature: Any, demos: Sequence[Any], name: str) -> tuple[Example, ...]:
        """The demos that have this output."""
        options, examples = list(self._options(signature.output_fields[name])), []
        for demo in (demo for demo in demos if demo.get(name) is not None):
            values = demo[name] if isinstance(demo[name], list) else [demo[name]]
            labels = tuple(at for at, value in enumerate(options) if value in values)
            examples.append(Example(self._item(signature, demo, name if options else None), labels))
        return tuple(examples)

    def _item(self, signature: Any, fields: Any, before: str | None) -> Item:
        outputs = list(signature.output_fields)
        earlier = outputs[: outputs.index(before)] if before else outputs
        known = [name for name in earlier if fields.get(name) is not None]
        lines = [f"{name.capitalize()}: {' '.join(str(fields[name]).split())}" for name in known]
        item = self.interface.item(fields, signature.input_fields)
        return item._replace(written="\n".join(lines))

    def _options(self, field: Any) -> dict[Any, str]:
        """Each value that a field may take, and its answer word."""
        if self.is_label(field):
            return dict(zip(self.interface.values.values(), self.style.words, strict=True))
        return {value: answer_word(value) for value in choices(field)}


def chat_messages(chat: ChatPrompt) -> list[dict[str, str]]:
    return [{"role": turn.role, "content": turn.text} for turn in as_messages(chat)]


def answer_word(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else " ".join(str(value).split())

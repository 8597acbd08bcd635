"""The Program that is a DSPy module, run through the compact adapter."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Self
from zlib import crc32

import dspy
import numpy as np

from unstick.errors import UnstickError
from unstick.models.base import ChatPrompt, Model, Reply
from unstick.models.encoders.embeddings import Vectors
from unstick.models.encoders.language import choose_encoder
from unstick.models.gathering import gathered
from unstick.models.lm import as_lm, as_model
from unstick.models.readability import unreadable
from unstick.models.writing import write_answers
from unstick.programs.long_texts import Room, Windows
from unstick.programs.predictions import Scores
from unstick.programs.program import Program, Search
from unstick.programs.prompts import window
from unstick.programs.prompts.adapter import FIELD_TOKENS, CompactAdapter, NoAnswerError, Style
from unstick.programs.prompts.prompt import Item, Prompt
from unstick.programs.prompts.shortlist import SHORTLIST
from unstick.programs.prompts.signature import LABEL, Interface
from unstick.programs.prompts.window import Query
from unstick.programs.rule import Rule
from unstick.task import Task

# The probability of a label that a module's own code chose.
CERTAIN = 0.9999


class Answer(NamedTuple):
    """What came of one item. It has no Query if the module's own code chose the label."""

    query: Query | None
    reply: Reply
    shortened: bool = False
    outputs: Any = None


class PromptProgram(Program):
    """Any DSPy module that gives a label, with its decision rule.

    A lone `dspy.Predict` is scored in batches. Any other module is called on many items at once,
    and its probabilities are those of the last predictor that chose among the Task's labels.
    """

    _model: Model

    def __init__(
        self, task: Task, model: Model, module: Any, style: Style, interface: Interface
    ) -> None:
        super().__init__(task, model, interface)
        self.module, self.style = module, style
        for predictor in self.predictors():
            predictor.lm = predictor.lm or as_lm(model)

    @property
    def predict(self) -> Any:
        """The last predictor that chooses among the Task's labels, if any does."""
        is_label = self._adapter(self._model).is_label
        last = reversed(self.predictors())
        labelling = (p for p in last if any(map(is_label, p.signature.output_fields.values())))
        return next(labelling, None)

    @property
    def model(self) -> Model:
        """As in DSPy: the predictor's LM, or else, once an optimizer resets that, the context's."""
        predict = self.predict
        lm = predict and (predict.lm or dspy.settings.lm)
        return as_model(lm) if lm else self._model

    @property
    def adapter(self) -> CompactAdapter:
        return self._adapter(self.model)

    @property
    def has_one_predictor(self) -> bool:
        return bool(self.predictors() == [self.predict])

    @property
    def is_lone(self) -> bool:
        """Whether it is one `dspy.Predict` with the label as its only output."""
        is_plain = type(self.module) is dspy.Predict and self.module is self.predict
        return is_plain and len(self.module.signature.output_fields) == 1 and not self.module.fields

    @property
    def instruction(self) -> str:
        return str(self.predict.signature.instructions)

    @property
    def prompt(self) -> Prompt:
        """The label's Prompt, before it is made to fit the window."""
        return self._prompt(self.predict)

    @property
    def shortlists(self) -> bool:
        return bool(self.predict) and self.adapter.shortlist.is_needed(self.prompt, self.model)

    @property
    def has_one_prompt(self) -> bool:
        """Whether every text gets the same single prompt, which can be used without Unstick."""
        return self.is_lone and not self.shortlists

    @property
    def fitted_prompt(self) -> Prompt:
        """As sent, except that a shortlist differs from text to text."""
        shortlist = tuple(range(SHORTLIST)) if self.shortlists else ()
        return window.fit_examples(replace(self.prompt, shortlist=shortlist), self.model)

    @property
    def prompts(self) -> list[tuple[str, Prompt]]:
        """The Prompt of each call that it makes for an item, with the predictor's name."""
        if self.is_lone:
            return [("", self.fitted_prompt)]
        return [
            (name, self._prompt(predictor, output))
            for name, predictor in self.module.named_predictors()
            for output in predictor.signature.output_fields
        ]

    @property
    def fits(self) -> bool:
        try:
            return self.predict is None or bool(self.fitted_prompt)
        except window.TooLongError:
            return False

    def varied(
        self,
        instruction: str | None = None,
        style: Style | None = None,
        examples: Iterable[Any] | None = None,
    ) -> Self:
        """A copy with no rule, and with another instruction, style or examples for its label."""
        program = copy.copy(self)
        program.module, program.style = self.module.deepcopy(), style or self.style
        program.rule, program.search = Rule(self.task.multilabel), Search()
        if instruction is not None:
            program.predict.signature = program.predict.signature.with_instructions(instruction)
        if examples is not None:
            program.predict.demos = self.as_own(examples)
        return program

    def with_rules(self, rules: Iterable[str]) -> Self:
        """A copy whose codebook has these rules too."""
        return self.varied(style=replace(self.style, rules=(*self.style.rules, *rules)))

    def for_texts(self, texts: Iterable[str]) -> Self:
        """The same prompt, with an encoder for these training texts if it may need a shortlist."""
        if len(self.task.labels) <= SHORTLIST or self.model.window is None:
            return self
        encoder = choose_encoder(texts)
        style = replace(self.style, encoder=encoder.name, encoder_revision=encoder.revision)
        return self.varied(style=style)

    def as_own(self, examples: Iterable[Any]) -> list[Any]:
        """Examples under the names of its own fields."""
        return [self.interface.example(example, self.task.columns.show) for example in examples]

    @property
    def placeholder(self) -> Item:
        return Item("{text}", "{beside}" if len(self.interface.inputs) > 1 else "")

    def describe(self) -> str:
        item = self.placeholder
        if self.is_lone:
            return self.fitted_prompt.render(item)
        steps = [f"{name} asks:\n{prompt.render(item)}" for name, prompt in self.prompts]
        about = "Each prompt also holds what it is given of the earlier replies."
        return "\n\n".join([f"The module {type(self.module).__name__}. {about}", *steps])

    def chat(self, item: Item) -> ChatPrompt:
        with dspy.context(trace=None):
            query = self.queries([item])[0] if self.is_lone else self._call(item).query
        return query.chat if query else super().chat(item)

    def notes(self) -> list[str]:
        notes = super().notes() + (self.adapter.shortlist.notes() if self.shortlists else [])
        if self.predict:
            asked, kept = len(self.prompt.examples), len(self.fitted_prompt.examples)
            if kept < asked:
                notes.append(f"Only {kept} of its {asked} examples fit the model's window.")
        return notes

    def windows(self, items: Sequence[Item]) -> Windows:
        """The items in pieces that each of its prompts has room for."""
        if not self.style.reads_whole:
            return Windows.of(items, None)
        tokens = self._text_tokens() if self.model.window else window.MOST_CHARACTERS
        room = max(tokens, window.LEAST_TEXT_TOKENS) - window.TOKENS_AT_SEAMS
        return Windows.of(items, Room(room, window.MOST_CHARACTERS, self.model.count_tokens))

    def _text_tokens(self) -> int:
        """What the window has left for a text, once the Model's own reasoning is counted."""
        model, prompts = self.model, [prompt for _, prompt in self.prompts]
        fitted = [self.fitted_prompt] if self.shortlists else prompts
        sizes = (window.fixed_tokens(window.fit_examples(own, model), model) for own in fitted)
        left = (model.window or 0) - max(sizes, default=0)
        return left - min(FIELD_TOKENS * any(own.to_write for own in prompts), left // 2)

    def ask(self, items: Sequence[Item], depths: Sequence[int] = ()) -> tuple[Scores, Vectors]:
        """A lone predictor's answers, and its hidden states side by side, as evidence for a panel.

        If the deepest is not the last layer's, the pass stops there, and every label is as likely.
        A long text has the mean of its windows' states.
        """
        windows = self.windows(items)
        answers = self._answer_all(windows.items, depths)
        size = max((len(answer.reply.state) for answer in answers), default=0)
        joined = b"".join(answer.reply.state or bytes(size) for answer in answers)
        states = np.frombuffer(joined, np.float32).reshape(len(answers), size // 4)
        return windows.combine(self.scores_of(windows.items, answers), self.task), windows.mean(
            states
        )

    def _predict(self, item: Item, inputs: dict[str, Any]) -> dspy.Prediction:
        if not item.text.strip():
            return super()._predict(item, inputs)
        windows, main = self.windows([item]), next(iter(self.interface.inputs))
        answers = [self._call(part, inputs | {main: part.text}) for part in windows.items]
        scores, answer = (
            windows.combine(self.scores_of(windows.items, answers), self.task),
            answers[-1],
        )
        if rollout := getattr(self.predict and self.predict.lm, "kwargs", {}).get("rollout_id"):
            # DSPy asks for another sample. Gumbel noise draws the label from its probabilities.
            rng = np.random.default_rng([rollout, crc32(item.text.encode())])
            scores.nudges[:] = rng.gumbel(size=scores.nudges.shape)
        prediction = self._prediction(scores)
        outputs = answer.outputs if isinstance(answer.outputs, dspy.Prediction) else {}
        for name in {LABEL, self.interface.output} & set(outputs.keys()):
            # DSPy makes demos of this very object, so it too gets the rule's label.
            outputs[name] = prediction[name]
        return dspy.Prediction(**dict(outputs) | dict(prediction))

    def _score(self, items: list[Item]) -> Scores:
        windows = self.windows(items)
        if self.is_lone:
            answers = self._answer_all(windows.items)
        else:
            with dspy.context(trace=None):
                answers = gathered(partial(self._call, catching=Exception), windows.items)
        return windows.combine(self.scores_of(windows.items, answers), self.task)

    def queries(self, items: Sequence[Item]) -> list[Query]:
        """A lone predictor's prompt for each item."""
        shown = self.task.columns.show
        if [*self.interface.inputs.values()][1:] != [*map(str.strip, shown)]:
            items = [self.interface.item(self.interface.fields(item, shown)) for item in items]
        return self.adapter.queries(self.prompt, items)

    def _answer_all(self, items: Sequence[Item], depths: Sequence[int] = ()) -> list[Answer]:
        queries = self.queries(items)
        chats, words = [query.chat for query in queries], [q.prompt.answers for q in queries]
        if self.style.written:
            replies = write_answers(self.model, list(map(str, chats)), words)
        elif depths and max(depths) < self.model.layers:
            even = {"probabilities": (1 / len(self.task.labels),) * len(self.task.labels)}
            replies = [own.model_copy(update=even) for own in self.model.states(chats, depths)]
        else:
            replies = self.model.score(chats, words, depths)
        return [Answer(q, reply, q.shortened) for q, reply in zip(queries, replies, strict=True)]

    def _call(self, item: Item, inputs: Any = None, catching: Any = ()) -> Answer:
        adapter = self.adapter
        inputs = inputs or self.interface.fields(item, self.task.columns.show)
        try:
            with dspy.context(adapter=adapter, lm=as_lm(adapter.model)):
                outputs = self.module(**inputs)
        except NoAnswerError as error:
            return Answer(None, Reply(status=error.args[0]))
        except UnstickError:
            raise
        except catching as error:
            # One item that its code cannot handle must not stop a job.
            self.model.last_invalid = f"{type(self.module).__name__} raised {error!r}"
            is_parse = isinstance(error, dspy.AdapterParseError)
            return Answer(None, Reply(status="unparseable" if is_parse else "failed"))

        fields = outputs if isinstance(outputs, dspy.Prediction) else {LABEL: outputs}
        label = self.interface.label(fields.get(self.interface.output, fields.get(LABEL)))
        if label is None or isinstance(label, list) != self.task.multilabel:
            self.model.last_invalid = f"{type(self.module).__name__} gave {outputs!r}"
            return Answer(None, Reply(status="unparseable"), outputs=outputs)
        chosen = self.task.encode([label])[0]
        for query, reply in adapter.answered[-1:]:
            own = query.prompt.answers.chosen(reply.probabilities)
            if {*own} & {*self.style.words} == {*compress(self.style.words, chosen)}:
                return Answer(query, reply, adapter.shortened, outputs)
        shares = np.where(chosen, CERTAIN, (1 - CERTAIN) / (len(chosen) - 1))
        return Answer(None, Reply(probabilities=tuple(shares)), adapter.shortened, outputs)

    def scores_of(self, items: Sequence[Item], answers: list[Answer]) -> Scores:
        """The Scores that the answers to these items amount to."""
        scores, model = self._as_scores(answers), self.model
        scores.shortened[:] = [answer.shortened for answer in answers]
        texts = [item.text for item in items]
        scores.mark_unreadable(unreadable(model.readable_share, texts))
        if any(answer.query and answer.query.prompt.shortlist for answer in answers):
            self.adapter.shortlist.mark(scores, texts)
        return scores

    def _as_scores(self, answers: Sequence[Answer]) -> Scores:
        scores = Scores.blank(len(answers), len(self.task.labels))
        scores.status[:] = [answer.reply.status for answer in answers]
        for row, (query, reply, *_) in zip(scores.probabilities, answers, strict=True):
            if reply.status == "ok":
                offered = list(query.prompt.offered if query else range(len(row)))
                row[:] = 0.0
                row[offered] = reply.probabilities[: len(offered)]
        return scores

    def _adapter(self, model: Model) -> CompactAdapter:
        return CompactAdapter(self.task, self.interface, self.style, model)

    def _prompt(self, predictor: Any, output: str | None = None) -> Prompt:
        adapter, fields = self.adapter, predictor.signature.output_fields
        output = output or next(name for name in fields if adapter.is_label(fields[name]))
        return adapter.prompt(predictor.signature, predictor.demos, output)

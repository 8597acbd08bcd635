"""A Model behind an API."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from unstick.programs.errors import UnstickError, unknown
from unstick.programs.models.base import Answers, Asked, Model, Replies, Reply, Request, Sampling
from unstick.programs.models.budget import Budget
from unstick.programs.models.remote import replies, route
from unstick.programs.models.remote.caller import Caller, Paid
from unstick.programs.models.remote.exchange import Completion, Fault, Question
from unstick.programs.models.remote.fanout import Fanout
from unstick.programs.models.remote.parser import plain
from unstick.programs.models.remote.price import Price
from unstick.programs.models.remote.probe import MOST_LOGPROBS, PROBE, Traits, probe
from unstick.programs.models.remote.served import Served

# Output tokens: the room that a reply is given, and what it is expected to use.
ANSWER_ROOM, REASONING_ROOM = 48, 8192
USUAL_ANSWER, USUAL_REASONING = 8, 500


class RemoteModel(Model):
    """Any provider that DSPy reaches, or an OpenAI-compatible server at `api_base`."""

    def __init__(
        self,
        name: str,
        *,
        api_base: str | None = None,
        confidence: Literal["auto", "stated"] = "auto",
        price: Price | None = None,
        concurrency: int = 16,
        budget: Budget | None = None,
        _route: route.Route | None = None,
    ) -> None:
        if confidence not in ("auto", "stated"):
            raise unknown("kind of confidence", confidence, ("auto", "stated"))
        if concurrency < 1:
            raise UnstickError(f"The concurrency must be at least 1, not {concurrency}.")
        super().__init__(name, budget)
        self._route = _route or route.by_name(name, api_base, concurrency)
        self.api_base = self._route.api_base
        self.confidence = confidence
        self.price = price or Price.listed(self._route.metadata)
        if self.price is None and self.budget.max_cost is not None:
            raise UnstickError(
                f"The price of {name} is unknown, so --max-cost cannot be kept to. "
                "Give it with --price IN,OUT, in dollars for a million tokens."
            )
        self._caller = Caller(name, self._route, self.price)
        self._fanout = Fanout(concurrency)
        self._served = Served(name, self.cache, super()._key("served"))
        self._traits: Traits | None = None
        self._probing = threading.Lock()

    @classmethod
    def from_lm(cls, lm: Any, **options: Any) -> Self:
        """Call through a copy of a `dspy.BaseLM`, with its own connection and settings."""
        return cls(lm.model, _route=route.from_lm(lm), **options)

    @property
    def identity(self) -> dict[str, str]:
        return {
            "model": self.name,
            "api_base": self.api_base or "",
            "confidence": self.confidence,
            "settings": self._route.settings,
        }

    @property
    def record(self) -> dict[str, str]:
        served = (
            {"served": self.served["model"], "date": self.served["date"]} if self.served else {}
        )
        return super().record | served

    @property
    def served(self) -> dict[str, str]:
        """The `model` id that the server reported, and the `date`. Empty before its first reply."""
        return self._served.current

    @property
    def expected(self) -> str | None:
        """The only model id whose answers are accepted, if there is one."""
        return self._served.expected

    @expected.setter
    def expected(self, model: str | None) -> None:
        self._served.expected = model

    @property
    def window(self) -> int | None:
        return self._route.metadata.get("max_input_tokens")

    def tells_apart(self, words: Sequence[str]) -> bool:
        return len({plain(word) for word in words} - {""}) == len(words)

    def estimate(self, calls: int, input_tokens: int) -> float | None:
        """Expected dollars for so many labelling calls, with so many input tokens in all."""
        traits = self._known_traits()
        reasons = traits.reasons if traits else self._route.metadata.get("supports_reasoning")
        output_tokens = calls * (USUAL_ANSWER + (USUAL_REASONING if reasons else 0))
        return self.price.of(input_tokens, output_tokens) if self.price else None

    def states_confidence(self, several: bool) -> bool:
        return several or self.confidence == "stated" or not self._probed().top_logprobs

    def _score(self, requests: list[Request], state: bool) -> Replies:
        traits = self._probed()

        def label(request: tuple[str, Answers], stop: threading.Event) -> Reply:
            prompt, answers = request
            sizes = [len(word.encode()) + 1 for word in answers.words]
            room = ANSWER_ROOM + (sum(sizes) if answers.several else max(sizes))
            question = self._question(prompt, room, None, traits, scored=not answers.several)
            return replies.labelled(self._ask(question, stop), answers, self._route.scrub)

        return self._fanout.run(label, requests)

    def _generate(self, prompts: list[str], sampling: Sampling) -> Replies:
        traits = self._probed()

        def write(prompt: str, stop: threading.Event) -> Reply:
            question = self._question(prompt, sampling.max_tokens, sampling.temperature, traits)
            return replies.written(self._ask(question, stop), self._route.scrub)

        return self._fanout.run(write, prompts)

    def _question(
        self,
        prompt: str,
        room: int,
        temperature: float | None,
        traits: Traits,
        scored: bool = False,
    ) -> Question:
        metadata, own = self._route.metadata, self._route.lm.kwargs
        # Some models reason only when a question is hard, which the probe's is not.
        if traits.reasons or metadata.get("supports_reasoning"):
            room = min(room + REASONING_ROOM, metadata.get("max_output_tokens") or 2**31)
        if temperature is None:
            temperature = own.get("temperature") or 0.0
        return Question(
            prompt,
            max_tokens=own.get("max_tokens") or own.get("max_completion_tokens") or room,
            temperature=temperature if traits.takes_temperature else None,
            top_logprobs=traits.top_logprobs if scored else None,
        )

    def _ask(self, question: Question, stop: threading.Event) -> Paid:
        paid = self._caller.ask(question, self.budget, stop)
        if isinstance(paid.outcome, Completion) and paid.outcome.model:
            self._served.check(paid.outcome.model)
        # The probe answers a rejection with a plainer request. After it, there is none to try.
        probing = question.prompt == PROBE
        if isinstance(paid.outcome, Fault) and paid.outcome.kind == "rejected" and not probing:
            raise self._caller.error(paid.outcome)
        return paid

    def _key(self, *request: object) -> bytes:
        return super()._key(self._served.shelf, *request)

    def _answer(
        self,
        keys: list[bytes],
        requests: Sequence[Asked],
        ask: Callable[[list[Asked]], Replies],
    ) -> list[Reply]:
        if keys:
            self._probed()  # Now, before the batch claims all the calls that are left.
        return super()._answer(keys, requests, ask)

    def _known_traits(self) -> Traits | None:
        key = self._key("probe")
        if self._traits is None and (stored := self.cache.get([key])):
            self._traits = Traits.model_validate_json(Reply.model_validate_json(stored[key]).text)
        return self._traits

    def _probed(self) -> Traits:
        with self._probing:
            if self._known_traits() is None and self.budget.max_calls != 0:
                keys = [self._key("probe")]
                (reply,) = super()._answer(
                    keys, [PROBE], lambda p: self._fanout.run(self._probe, p)
                )
                self._traits = Traits.model_validate_json(reply.text)
            return self._traits or Traits()

    def _probe(self, prompt: str, stop: threading.Event) -> Reply:
        hoped = Traits(top_logprobs=MOST_LOGPROBS)
        question = self._question(prompt, ANSWER_ROOM, None, hoped, self.confidence == "auto")
        traits, paid = probe(question, lambda attempt: self._ask(attempt, stop))
        if isinstance(paid.outcome, Fault):
            raise self._caller.error(paid.outcome)
        # A blank reply shows nothing, so the next run probes again.
        telling = traits.reasons or (paid.outcome.text.strip() and not paid.outcome.refused)
        return replies.costed(paid, "ok" if telling else "failed", traits.model_dump_json())

"""A Model behind an API."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from unstick.programs.errors import UnstickError, unknown
from unstick.programs.models.base import Answers, Model, Replies, Reply, Request, Sampling
from unstick.programs.models.budget import Budget, BudgetError
from unstick.programs.models.remote import probe, replies, route
from unstick.programs.models.remote.answering import Answerer
from unstick.programs.models.remote.caller import Call, Caller
from unstick.programs.models.remote.exchange import Completion, Fault, Question
from unstick.programs.models.remote.fanout import Fanout
from unstick.programs.models.remote.health import Health, KnownGood
from unstick.programs.models.remote.parser import plain
from unstick.programs.models.remote.price import Price
from unstick.programs.models.remote.probe import MOST_LOGPROBS, PROBE, Traits
from unstick.programs.models.remote.served import SAME_WEIGHTS, Served, distance
from unstick.programs.models.remote.truncation import TruncationCheck

# Output tokens: the room that a reply is given, and what it is expected to use.
ANSWER_ROOM, REASONING_ROOM = 48, 8192
USUAL_ANSWER, USUAL_REASONING = 8, 500
LONGEST_ANSWER = 500
MOST_CAUSES_LOGGED = 3
COMPLETION = TypeAdapter(Completion)

log = logging.getLogger(__name__)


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
        self._route = _route or route.by_name(name, api_base)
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
        self._answerer: Answerer | None = None
        self._probe_text = ""
        self._probing = threading.Lock()
        self._causes_logged: set[str] = set()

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
        version = self._served.current
        served = {"served": version.model, "date": version.date} if version.model else {}
        return super().record | served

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

    @property
    def top_logprobs(self) -> int | None:
        """How many likely tokens it is asked to list, if it can list any."""
        return self._probed().top_logprobs

    def states_confidence(self, several: bool) -> bool:
        return several or self.confidence == "stated" or not self.top_logprobs

    def is_same_as(self, other: Model) -> bool:
        if not isinstance(other, RemoteModel):
            return False
        self._probed(), other._probed()
        ours, theirs = self._served.current, other._served.current
        gap = distance(ours.fingerprint, theirs.fingerprint)
        one_id = self.api_base == other.api_base and ours.model == theirs.model != ""
        return one_id or (gap is not None and gap < SAME_WEIGHTS)

    def score(
        self, prompts: Sequence[str], answers: Answers | Sequence[Answers], state: bool = False
    ) -> list[Reply]:
        if prompts:
            self._probed()  # It decides which cached answers are this model's.
        return super().score(prompts, answers, state)

    def generate(self, prompts: Sequence[str], sampling: Sampling | None = None) -> list[Reply]:
        if prompts:
            self._probed()
        return super().generate(prompts, sampling)

    def _score(self, requests: list[Request], state: bool) -> Replies:
        def label(request: Request, stop: threading.Event) -> Reply:
            assert self._answerer
            prompt, answers = request
            sizes = [len(word.encode()) + 1 for word in answers.words]
            room = ANSWER_ROOM + (sum(sizes) if answers.several else max(sizes))
            question = self._question(prompt, room, None, self._probed(), not answers.several)
            call = Call(self.budget, stop)
            said = self._answerer.label(question, answers, call, may_grow=not self._own_room)
            return self._reply(question, said, request, call)

        return self._fanout.run(label, requests)

    def _generate(self, prompts: list[str], sampling: Sampling) -> Replies:
        def write(prompt: str, stop: threading.Event) -> Reply:
            assert self._answerer
            room, call = sampling.max_tokens, Call(self.budget, stop)
            question = self._question(prompt, room, sampling.temperature, self._probed())
            reply = self._reply(question, self._answerer.write(question, call), prompt, call)
            # If the probe got the same text, the whole run may have fallen in an outage.
            return (
                reply.model_copy(update={"cacheable": False})
                if reply.text == self._probe_text
                else reply
            )

        return self._fanout.run(write, prompts)

    def _reply(
        self, question: Question, said: Completion | Fault, request: Request | str, call: Call
    ) -> Reply:
        if isinstance(said, Fault):
            # An error is not billed, so nothing is lost by asking again on the next run.
            status: Any = "refused" if said.kind == "filtered" else "failed"
            reply = Reply(status=status, text=said.cause, cacheable=False)
        else:
            spelled = b"".join(token.spelling for token in said.tokens).decode(errors="replace")
            echoes_a_key = any(self._route.scrub(text) != text for text in (said.text, spelled))
            raw = "" if echoes_a_key else COMPLETION.dump_json(said, exclude_defaults=True).decode()
            facts = {"raw": raw, "tokens": sum(said.tokens_used(question))}
            reply = self._read(said, request).model_copy(update=facts)
        if reply.status == "failed" and len(self._causes_logged) < MOST_CAUSES_LOGGED:
            if reply.text not in self._causes_logged:
                log.warning("A text got no answer from %s. %s", self.name, reply.text)
            self._causes_logged.add(reply.text)
        return reply.model_copy(update={"cost": call.cost})

    def _read(self, said: Completion, request: Request | str) -> Reply:
        if isinstance(request, str):
            reply, longest = replies.written(said), None
        else:
            logprobs = not self.states_confidence(request[1].several)
            reply, longest = replies.labelled(said, request[1], logprobs), LONGEST_ANSWER
        return reply.model_copy(update={"text": self._route.scrub(reply.text)[:longest]})

    def _from_cache(self, stored: Reply, request: Request | str) -> Reply | None:
        if not stored.raw:
            # With no reply to read again, only a valid answer is known to be no outage.
            return stored if stored.status == "ok" else None
        said = COMPLETION.validate_json(stored.raw)
        reply = self._read(said, request)
        if reply.status == "failed" or (reply.status != "ok" and self._is_outage(said.text)):
            return None
        return reply.model_copy(update=stored.model_dump(include={"raw", "tokens", "cost"}))

    @property
    def _own_room(self) -> int | None:
        """The limit on a reply that the user's `dspy.LM` sets."""
        own = self._route.lm.kwargs
        return own.get("max_tokens") or own.get("max_completion_tokens")  # type: ignore[no-any-return]

    def _question(
        self,
        prompt: str,
        room: int,
        temperature: float | None,
        traits: Traits,
        scored: bool = False,
    ) -> Question:
        metadata = self._route.metadata
        # Some models reason only when a question is hard, which the probe's is not.
        if traits.reasons or metadata.get("supports_reasoning"):
            room = min(room + REASONING_ROOM, metadata.get("max_output_tokens") or 2**31)
        if temperature is None:
            temperature = self._route.lm.kwargs.get("temperature") or 0.0
        return Question(
            prompt,
            max_tokens=self._own_room or room,
            temperature=temperature if traits.takes_temperature else None,
            top_logprobs=traits.top_logprobs if scored else None,
        )

    def _key(self, *request: object) -> bytes:
        return super()._key(self._served.current.namespace, *request)

    def _is_outage(self, text: str) -> bool:
        return bool(self.cache.get([self._key("outage", text)]))

    def _note_outage(self, text: str) -> None:
        self.cache.put({self._key("outage", text): b""})

    def _known_traits(self) -> Traits | None:
        if self._traits:
            return self._traits
        stored = self.cache.get([self._key("probe")]).values()
        return next(
            (Traits.model_validate_json(Reply.model_validate_json(s).text) for s in stored), None
        )

    def _probed(self) -> Traits:
        """One fresh call for each run, even a wholly cached one, unless no call is allowed."""
        with self._probing:
            if self._answerer is None and self.budget.max_calls != 0:
                if not self.budget.take(1):
                    raise BudgetError(f"Stopped at the cap of {self.budget.max_calls} model calls.")
                for ready in self._fanout.run(self._probe, [PROBE]):
                    self._count({b"probe": ready[0]}, cached=False)
            return self._known_traits() or Traits()

    def _probe(self, prompt: str, stop: threading.Event) -> Reply:
        call = Call(self.budget, stop)
        known = self._known_traits() or Traits()
        hoped = known.model_copy(update={"top_logprobs": known.top_logprobs or MOST_LOGPROBS})
        question = self._question(prompt, ANSWER_ROOM, None, hoped, self.confidence == "auto")
        ask: Callable[..., Any] = partial(self._caller.ask, call=call, known_good=True)
        question, said = probe.probe(question, ask)
        if isinstance(said, Fault):
            raise self._caller.error(said)
        self._served.identify(said.model, probe.fingerprint(said))
        # The traits decide the prompt, so a model keeps those that it was first found to have.
        self._traits = self._known_traits() or probe.traits_of(question, said)
        if probe.is_telling(said) or self._traits.top_logprobs:
            stored = Reply(text=self._traits.model_dump_json())
            self.cache.put({self._key("probe"): stored.model_dump_json().encode()})

        tokens, self._probe_text = said.tokens_used(question), self._route.scrub(said.text.strip())
        self._answerer = Answerer(
            self._caller,
            self._served,
            Health(self._caller, KnownGood(question, said), self._note_outage),
            # Where the window is known, prompts are made to fit it.
            None if self.window else TruncationCheck(self._caller, tokens[0]),
            self._is_outage,
        )
        return Reply(tokens=sum(tokens), cost=call.cost)

"""A Model behind an API."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pydantic import TypeAdapter

from unstick.errors import UnstickError, unknown
from unstick.models.base import (
    Model,
    Replies,
    Reply,
    Sampling,
    ScoringRequest,
    WritingRequest,
    turns_and_prefill,
)
from unstick.models.budget import Budget, BudgetError, Price
from unstick.models.remote import probe, replies
from unstick.models.remote.answering import Answerer
from unstick.models.remote.caller import Call, Caller
from unstick.models.remote.exchange import Completion, Fault, Question, SendResult
from unstick.models.remote.fanout import Fanout
from unstick.models.remote.health import KnownGood
from unstick.models.remote.parser import plain
from unstick.models.remote.probe import Capabilities, ModelHistory
from unstick.models.remote.route import route_to

# Output tokens: the room that a reply is given, and what it is expected to use.
ANSWER_ROOM, REASONING_ROOM = 48, 8192
USUAL_ANSWER, USUAL_REASONING = 8, 500
LONGEST_ANSWER = 500
MOST_CAUSES_LOGGED = 3
COMPLETION = TypeAdapter(Completion)

log = logging.getLogger(__name__)


class RemoteModel(Model):
    """A Model at any provider that DSPy reaches, or an OpenAI-compatible server at `api_base`.

    `model` is a name, or a `dspy.LM`, which keeps its own connection and settings.
    """

    can_write = True

    def __init__(
        self,
        model: Any,
        *,
        api_base: str | None = None,
        confidence: Literal["auto", "stated"] = "auto",
        price: Price | None = None,
        concurrency: int = 16,
        budget: Budget | None = None,
    ) -> None:
        if confidence not in ("auto", "stated"):
            raise unknown("kind of confidence", confidence, ("auto", "stated"))
        if concurrency < 1:
            raise UnstickError(f"The concurrency must be at least 1, not {concurrency}.")
        super().__init__(name := model if isinstance(model, str) else model.model, budget)
        self._route = route_to(model, api_base)
        self.api_base = self._route.api_base
        self.confidence = confidence
        self.price = price or Price.listed(self._route.metadata)
        self._caller = Caller(name, self._route, self.price)
        self._fanout = Fanout(concurrency)
        self._history = ModelHistory(self, super()._key)
        self._answerer: Answerer | None = None
        self._probe_text = ""
        self._probing = threading.Lock()
        self._causes_logged: set[str] = set()
        self.spend_from(self.budget)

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
        version = self._history.current
        served = {"served": version.model, "date": version.date} if version.model else {}
        return super().record | served

    @property
    def window(self) -> int | None:
        return self._route.window

    @property
    def takes_prefill(self) -> bool:
        return self._capabilities.takes_prefill

    def tells_apart(self, words: Sequence[str]) -> bool:
        return len({plain(word) for word in words} - {""}) == len(words)

    def estimate(self, calls: int, input_tokens: int) -> float | None:
        """Expected dollars for so many labelling calls, with so many input tokens in all."""
        known = self._history.capabilities
        reasons = known.reasons if known else self._route.metadata.get("supports_reasoning")
        output_tokens = calls * (USUAL_ANSWER + (USUAL_REASONING if reasons else 0))
        return self.price.of(input_tokens, output_tokens) if self.price else None

    def states_confidence(self, several: bool) -> bool:
        return several or self.confidence == "stated" or not self._capabilities.top_logprobs

    def is_same_as(self, other: Model) -> bool:
        if not isinstance(other, RemoteModel):
            return False
        self._probe_once()
        other._probe_once()
        ours, theirs = self._history.current, other._history.current
        gap = probe.distance(ours.fingerprint, theirs.fingerprint)
        one_id = self.api_base == other.api_base and ours.model == theirs.model != ""
        return one_id or (gap is not None and gap < probe.SAME_WEIGHTS)

    def _score(self, requests: list[ScoringRequest], depths: Sequence[int]) -> Replies:
        def label(request: ScoringRequest, stop: threading.Event) -> Reply:
            assert self._answerer
            prompt, answers = request
            sizes = [len(word.encode()) + 1 for word in answers.words]
            room = ANSWER_ROOM + (sum(sizes) if answers.several else max(sizes))
            (*earlier, message), prefill = turns_and_prefill(prompt)
            question = self._question(message, room, None, self._capabilities, not answers.several)
            question = replace(question, earlier=tuple(earlier), prefill=prefill or "")
            call = Call(self.budget, stop)
            said = self._answerer.label(question, answers, call, may_grow=not self._own_room)
            return self._reply(question, said, request, call)

        return self._fanout.run(label, requests)

    def _generate(self, requests: list[WritingRequest]) -> Replies:
        def write(request: WritingRequest, stop: threading.Event) -> Reply:
            assert self._answerer
            prompt, sampling = request
            room, call = sampling.max_tokens, Call(self.budget, stop)
            question = self._question(prompt, room, sampling.temperature, self._capabilities, False)
            reply = self._reply(question, self._answerer.write(question, call), request, call)
            # If the probe got the same text, the whole run may have fallen in an outage.
            cacheable = reply.cacheable and reply.text != self._probe_text
            return reply.model_copy(update={"cacheable": cacheable})

        return self._fanout.run(write, requests)

    def _reply(
        self,
        question: Question,
        said: SendResult,
        request: ScoringRequest | WritingRequest,
        call: Call,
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

    def _read(self, said: Completion, request: ScoringRequest | WritingRequest) -> Reply:
        if isinstance(request[1], Sampling):
            reply, longest = replies.written(said), None
        else:
            logprobs = not self.states_confidence(request[1].several)
            reply, longest = replies.labelled(said, request[1], logprobs), LONGEST_ANSWER
        return reply.model_copy(update={"text": self._route.scrub(reply.text)[:longest]})

    def _from_cache(self, stored: Reply, request: ScoringRequest | WritingRequest) -> Reply | None:
        if not stored.raw:
            # With no reply to read again, only a valid answer is known to be no outage.
            return stored if stored.status == "ok" else None
        said = COMPLETION.validate_json(stored.raw)
        reply = self._read(said, request)
        outage = reply.status != "ok" and self._history.is_outage(said.text)
        if reply.status == "failed" or outage:
            return None
        return reply.model_copy(update=stored.model_dump(include={"raw", "tokens", "cost"}))

    @property
    def _own_room(self) -> int | None:
        """The limit on a reply that the user's `dspy.LM` sets."""
        own = self._route.lm.kwargs
        return own.get("max_tokens") or own.get("max_completion_tokens")  # type: ignore[no-any-return]

    def _question(
        self, prompt: str, room: int, temperature: float | None, known: Capabilities, scored: bool
    ) -> Question:
        metadata = self._route.metadata
        # Some models reason only when a question is hard, which the probe's is not.
        if known.reasons or metadata.get("supports_reasoning"):
            room = min(room + REASONING_ROOM, metadata.get("max_output_tokens") or 2**31)
        if temperature is None:
            temperature = self._route.lm.kwargs.get("temperature") or 0.0
        return Question(
            prompt,
            max_tokens=self._own_room or room,
            temperature=temperature if known.takes_temperature else None,
            top_logprobs=known.top_logprobs if scored else None,
        )

    def _key(self, *request: object) -> bytes:
        self._probe_once()  # It decides which cached answers are this model's.
        return self._history.key(*request)

    @property
    def _capabilities(self) -> Capabilities:
        self._probe_once()
        return self._history.capabilities or Capabilities()

    def _probe_once(self) -> None:
        """One fresh call for each run, even a wholly cached one, unless no call is allowed."""
        with self._probing:
            if self._answerer is None and self.budget.max_calls != 0:
                if not self.budget.take(1):
                    raise BudgetError(f"Stopped at the cap of {self.budget.max_calls} model calls.")
                for ready in self._fanout.run(self._probe, [probe.PROBE]):
                    self._count({b"probe": ready[0]}, cached=False)

    def _probe(self, prompt: str, stop: threading.Event) -> Reply:
        call, known = Call(self.budget, stop), self._history.capabilities or Capabilities()
        hoped = known.model_copy(update={"top_logprobs": known.top_logprobs or probe.MOST_LOGPROBS})
        question = self._question(prompt, ANSWER_ROOM, None, hoped, self.confidence == "auto")
        question, said = probe.send_probe(self._caller, question, call)
        self._history.update(question, said, partial(probe.continues, self._caller, call))
        self._probe_text = self._route.scrub(said.text.strip())
        self._answerer = Answerer(self._caller, self._history, KnownGood(question, said))
        return Reply(tokens=sum(said.tokens_used(question)), cost=call.cost)

"""One request through DSPy, and what came of it, in the same terms for every provider."""

import logging
import math
import re
import threading
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import Any, Literal, get_args

import dspy
from dspy._vendor.lm15.transports import ConnectError, ConnectTimeout
from dspy.clients.requests import build_request
from pydantic import ConfigDict, with_config

from unstick.models.base import Conversation
from unstick.models.lm import as_messages
from unstick.models.remote import route as routes
from unstick.models.remote.fanout import THREAD_NAME
from unstick.models.remote.probabilities import Token
from unstick.models.remote.route import Route

LONGEST_CAUSE = 500
# OpenAI's log-probability for a probability of 0, since JSON has no infinity.
IMPOSSIBLE = -9999.0
# These words only choose between the statuses "refused" and "failed". Whether an item or the
# service is at fault is decided by evidence, in health.py.
FILTERED = re.compile(r"filter|policy|safety|prohibited|block|flagged|risk|inspection", re.I)
OUT_OF_ROOM = "output limit was reached"
# Of a long reply, only this many tokens at each end keep their alternatives.
ENDS_WITH_ALTERNATIVES = 64
TOO_LONG = re.compile(r"context.(length|size|window)|max\w*.model.len|too (long|large)", re.I)

Transient = Literal["unreachable", "lost", "busy", "rate limit"]

# DSPy warns of each cut-off reply. Ours have a status that says so.
logging.getLogger("dspy.clients.lm").addFilter(
    lambda record: not threading.current_thread().name.startswith(THREAD_NAME)
)


@dataclass(frozen=True)
class Question:
    """A prompt, with the settings that it is sent with."""

    prompt: str
    max_tokens: int
    temperature: float | None = None
    top_logprobs: int | None = None
    #: The start of the reply, whose line the model is to finish.
    prefill: str = ""
    #: The turns before the prompt, the user's first.
    earlier: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        """The prompt's length in bytes."""
        return len("".join([*self.earlier, self.prompt, self.prefill]).encode(errors="replace"))


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True)
class Completion:
    """A server's reply as it came. It may echo a key, so is checked before it is kept."""

    text: str = field(default="", repr=False)
    tokens: tuple[Token, ...] = field(default=(), repr=False)
    model: str = ""
    cut_off: bool = False
    refused: bool = False
    reasoned: bool = False
    #: Input and output tokens, if the server counted them.
    usage: tuple[int, int] | None = None

    def tokens_used(self, question: Question) -> tuple[int, int]:
        return self.usage or (question.size // 4 + 1, len(self.text) // 4)


@dataclass(frozen=True)
class Fault:
    """A failure, as a value: DSPy's exceptions and their causes may quote a key."""

    kind: Transient | Literal["too long", "cut", "filtered", "rejected", "fatal"]
    cause: str
    retry_after: float | None = None

    @property
    def is_transient(self) -> bool:
        return self.kind in get_args(Transient)


type SendResult = Completion | Fault


def send(route: Route, question: Question) -> SendResult:
    """Send one request, with a timeout on the whole reply, where HTTP clients time each byte."""
    arrival: SimpleQueue[SendResult] = SimpleQueue()
    threading.Thread(
        target=lambda: arrival.put(_request(route, question)), name=THREAD_NAME, daemon=True
    ).start()
    try:
        return arrival.get(timeout=routes.TIMEOUT)
    except Empty:
        return Fault("lost", f"The reply took over {routes.TIMEOUT:g} s.")


def _request(route: Route, question: Question) -> SendResult:
    options: dict[str, Any] = {"max_tokens": question.max_tokens}
    options["temperature"] = question.temperature
    options["logprobs"] = True if question.top_logprobs else None
    options["top_logprobs"] = question.top_logprobs
    # No API takes a lone surrogate.
    texts = [*question.earlier, question.prompt, question.prefill]
    *turns, prefill = (text.encode(errors="replace").decode() for text in texts)
    messages = as_messages(Conversation([*turns, prefill] if prefill else turns))
    if prefill:
        options["stop"] = ["\n"]
    try:
        with dspy.context(disable_history=True, callbacks=[]):
            request = build_request(route.lm, dspy.adapters.Prompt(messages=messages), options)
            said = _completion(route, route.lm(request))
        # llama.cpp repeats the prefill.
        return replace(said, text=said.text.removeprefix(prefill))
    except Exception as error:
        return _failure(route, error)


def _completion(route: Route, response: Any) -> Completion:
    parts, usage = response.message.parts, response.usage
    kinds = {part.type for part in parts}
    counted = bool(usage.input_tokens) and usage.output_tokens is not None
    text = "".join(part.text for part in parts if part.type in ("text", "refusal"))
    tokens = [_token(token) for token in response.logprobs or ()]
    middle = slice(ENDS_WITH_ALTERNATIVES, -ENDS_WITH_ALTERNATIVES)
    tokens[middle] = [token._replace(top=()) for token in tokens[middle]]
    return Completion(
        text=text.encode(errors="replace").decode(),
        tokens=tuple(tokens),
        # For Gemini, DSPy reports the name that was asked for.
        model=route.scrub((response.provider_data or {}).get("modelVersion") or response.model),
        cut_off=response.finish_reason == "length",
        refused=response.finish_reason == "content_filter" or "refusal" in kinds,
        reasoned="thinking" in kinds or bool(usage.reasoning_tokens),
        usage=(usage.input_tokens, usage.output_tokens) if counted else None,
    )


def _token(token: Any) -> Token:
    def spelling(entry: Any) -> bytes:
        # A token may end in the middle of a character, and then only its bytes are exact.
        return bytes(entry.bytes) if entry.bytes else str(entry.token).encode(errors="replace")

    def logprob(entry: Any) -> float:
        return float(entry.logprob) if math.isfinite(entry.logprob) else IMPOSSIBLE

    return Token(spelling(token), logprob(token), [(spelling(t), logprob(t)) for t in token.top])


def _failure(route: Route, error: Exception) -> SendResult:
    status, retry_after = getattr(error, "status", None), getattr(error, "retry_after", None)
    message = route.scrub(getattr(error, "message", "") or str(error) or type(error).__name__)
    cause = " ".join(message.split())[:LONGEST_CAUSE]
    if status and str(status) not in cause:
        cause = f"HTTP {status}: {cause}"

    if _caused_by(error, ConnectError, ConnectTimeout):
        return Fault("unreachable", cause)
    if isinstance(error, dspy.LMTransportError | dspy.LMTimeoutError):
        return Fault("lost", cause, retry_after)
    # Groq's 413 has the code of a rate limit, but no wait would let that request through.
    too_long = isinstance(error, dspy.ContextWindowExceededError) or status == 413
    if too_long or ((status or 0) < 500 and TOO_LONG.search(cause)):
        return Fault("too long", cause)
    if dspy.is_retryable_lm_error(error):
        limited = isinstance(error, dspy.LMRateLimitError)
        return Fault("rate limit" if limited else "busy", cause, retry_after)
    of_the_account = dspy.LMUnsupportedModelError | dspy.LMBillingError | dspy.LMNotConfiguredError
    if isinstance(error, of_the_account) or status in (401, 404):
        return Fault("fatal", cause)
    if OUT_OF_ROOM in cause:
        return Completion(cut_off=True)
    if status == 403 or FILTERED.search(f"{getattr(error, 'provider_code', '')} {message}"):
        return Fault("filtered", cause)
    return Fault("rejected", cause)


def _caused_by(error: BaseException | None, *kinds: type) -> bool:
    return error is not None and (isinstance(error, kinds) or _caused_by(error.__cause__, *kinds))

"""One request through DSPy, and what came of it, in the same terms for every provider."""

import logging
import re
import threading
from dataclasses import dataclass, field
from typing import Any, Literal

import dspy
from dspy._vendor.lm15.transports import ConnectError, ConnectTimeout
from dspy.clients.requests import build_request
from dspy.utils import exceptions

from unstick.programs.models.remote.fanout import THREAD_NAME
from unstick.programs.models.remote.probabilities import Token
from unstick.programs.models.remote.route import Route

LONGEST_CAUSE = 500
FILTERED = re.compile(
    r"content.?(filter|policy|management|exists risk)|invalid_prompt|(prompt|candidate) blocked"
    r"|was flagged|data_inspection_failed",
    re.I,
)
TOO_LONG = re.compile(r"context.(length|size|window)|max\w*.model.len|too (long|large)", re.I)

# DSPy warns of each cut-off reply. Ours have a status that says so.
logging.getLogger("dspy.clients.lm").addFilter(
    lambda record: not threading.current_thread().name.startswith(THREAD_NAME)
)


@dataclass(frozen=True)
class Question:
    prompt: str
    max_tokens: int
    temperature: float | None = None
    top_logprobs: int | None = None


@dataclass(frozen=True)
class Completion:
    """What the server said. The text is as it came, so must be scrubbed before it is kept."""

    text: str = field(default="", repr=False)
    tokens: tuple[Token, ...] = field(default=(), repr=False)
    model: str = ""
    cut_off: bool = False
    refused: bool = False
    reasoned: bool = False
    #: Input and output tokens, if the server counted them.
    usage: tuple[int, int] | None = None


@dataclass(frozen=True)
class Fault:
    """A failure, as a value: DSPy's exceptions and their causes may quote a key."""

    kind: Literal["unreachable", "lost", "busy", "too long", "rejected", "fatal"]
    cause: str
    retry_after: float | None = None


def send(route: Route, question: Question) -> Completion | Fault:
    options: dict[str, Any] = {"max_tokens": question.max_tokens}
    options["temperature"] = question.temperature
    options["logprobs"] = True if question.top_logprobs else None
    options["top_logprobs"] = question.top_logprobs
    prompt = question.prompt.encode(errors="replace").decode()  # No API takes a lone surrogate.
    try:
        with dspy.context(disable_history=True, callbacks=[]):
            return _completion(route, route.lm(build_request(route.lm, prompt, options)))
    except Exception as error:
        return _failure(route, error)


def _completion(route: Route, response: Any) -> Completion:
    parts, usage = response.message.parts, response.usage
    kinds = {part.type for part in parts}
    counted = bool(usage.input_tokens) and usage.output_tokens is not None
    return Completion(
        text="".join(part.text for part in parts if part.type in ("text", "refusal")),
        tokens=tuple(_token(token) for token in response.logprobs or ()),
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

    return Token(
        spelling(token), token.logprob, [(spelling(top), top.logprob) for top in token.top]
    )


def _failure(route: Route, error: Exception) -> Completion | Fault:
    status = getattr(error, "status", None)
    message = route.scrub(getattr(error, "message", "") or str(error) or type(error).__name__)
    cause = " ".join(message.split())[:LONGEST_CAUSE]
    if status and str(status) not in cause:
        cause = f"HTTP {status}: {cause}"

    if _caused_by(error, ConnectError, ConnectTimeout):
        return Fault("unreachable", cause)
    if isinstance(error, exceptions.LMTransportError | exceptions.LMTimeoutError):
        return Fault("lost", cause, error.retry_after)
    if exceptions.is_retryable_lm_error(error):
        return Fault("busy", cause, getattr(error, "retry_after", None))
    if FILTERED.search(f"{getattr(error, 'provider_code', '')} {message}"):
        return Completion(text=cause, refused=True)
    if isinstance(error, exceptions.LMUnsupportedModelError) or status in (401, 404):
        return Fault("fatal", cause)
    if (
        isinstance(error, dspy.ContextWindowExceededError)
        or status == 413
        or TOO_LONG.search(cause)
    ):
        return Fault("too long", cause)
    # OpenAI refuses log-probabilities with a 403, as if the key were at fault.
    invalid = exceptions.LMInvalidRequestError | exceptions.LMUnsupportedFeatureError
    if isinstance(error, invalid) or "logprob" in cause.lower():
        return Fault("rejected", cause)
    return Fault("fatal", cause)


def _caused_by(error: BaseException | None, *kinds: type) -> bool:
    return error is not None and (isinstance(error, kinds) or _caused_by(error.__cause__, *kinds))

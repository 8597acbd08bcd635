"""The probe: one tiny call that finds what a server accepts, and which model answers to a name.

A name can move to another model without notice, so each version keeps its own cached answers.
"""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from statistics import median

from pydantic import BaseModel, TypeAdapter

from unstick.errors import UnstickError
from unstick.models.base import Model, Reply
from unstick.models.remote.caller import Call, Caller
from unstick.models.remote.exchange import Completion, Fault, Question
from unstick.models.remote.parser import after_reasoning
from unstick.models.remote.probabilities import as_written

PROBE = "Is ice hot or cold? Answer with one word."
# One token in any vocabulary.
PREFILL = "The"
ON_TOPIC = re.compile(r"\b(ice|hot|cold)\b", re.I)
# OpenAI, Gemini, vLLM and Ollama list up to 20 likely tokens; some hosts stop at 5.
MOST_LOGPROBS = 20
FEW_LOGPROBS = 5
SMALL_ROOM = 256
# The log-probabilities of the likeliest first tokens of the probe's reply.
type Fingerprint = dict[str, float]
LEAST_TOKENS = 5
# In nats. Batching and quantization move the median by far less, and other weights by more.
OTHER_WEIGHTS = 0.75
SAME_WEIGHTS = 0.02

log = logging.getLogger(__name__)


class Capabilities(BaseModel):
    """The settings that a server accepts, and whether its model reasons before it answers."""

    takes_temperature: bool = True
    top_logprobs: int | None = None
    reasons: bool = False
    takes_prefill: bool = False


class Version(BaseModel):
    """One model that has answered to the name."""

    model: str
    date: str = ""
    fingerprint: Fingerprint = {}
    #: Keeps its answers apart from the other versions' in the cache.
    namespace: str | None = None


HISTORY = TypeAdapter(list[Version])


class ModelHistory:
    """The cached record of the model versions that have answered to one name.

    It also keeps each version's capabilities, and the texts that its server gives in an outage.
    `key` makes the Model's cache keys.
    """

    def __init__(self, model: Model, key: Callable[..., bytes]) -> None:
        self._model, self._key = model, key
        self._identified: Version | None = None
        self._capabilities: Capabilities | None = None

    @property
    def current(self) -> Version:
        """The version that this run uses. Until the server has spoken, the last that was seen."""
        if self._identified:
            return self._identified
        expected = self._model.expected
        seen = [version for version in self._versions() if expected in (None, version.model)]
        return seen[-1] if seen else Version(model="", namespace=expected or "")

    @property
    def capabilities(self) -> Capabilities | None:
        """Those of the current version, if it has ever been probed."""
        if not self._capabilities and (stored := self._get(self.key("probe"))):
            return Capabilities.model_validate_json(Reply.model_validate_json(stored).text)
        return self._capabilities

    def key(self, *request: object) -> bytes:
        """A cache key within the current version."""
        return self._key(self.current.namespace, *request)

    def is_outage(self, text: str) -> bool:
        return self._get(self.key("outage", text)) is not None

    def note_outage(self, text: str) -> None:
        self._model.cache.put({self.key("outage", text): b""})

    def update(self, question: Question, said: Completion, continues: Callable[..., bool]) -> None:
        """Take the version and the capabilities that a fresh reply to the probe shows."""
        top = said.tokens[0].top if said.tokens and is_telling(said) else ()
        self._identify(said.model, {spelling.hex(): logprob for spelling, logprob in top})
        # They decide the prompt, so a model keeps those that it was first found to have.
        self._capabilities = self.capabilities
        if not self._capabilities:
            answer = after_reasoning(said.text)
            logprobs = question.top_logprobs if as_written(said.tokens, said.text) else None
            reasons = said.reasoned or answer != said.text or (said.cut_off and not answer.strip())
            self._capabilities = Capabilities(
                takes_temperature=question.temperature is not None,
                top_logprobs=logprobs,
                reasons=reasons,
                takes_prefill=bool(logprobs and not reasons and continues(question, said)),
            )
        if is_telling(said) or self._capabilities.top_logprobs:
            stored = Reply(text=self._capabilities.model_dump_json())
            self._model.cache.put({self.key("probe"): stored.dump()})

    def _identify(self, model: str, fingerprint: Fingerprint) -> None:
        name, expected = self._model.name, self._model.expected
        history, earlier = self._versions(), self.current
        namesakes = [version for version in history if version.model == model]
        alike = [
            v for v in namesakes if (distance(v.fingerprint, fingerprint) or 0) < OTHER_WEIGHTS
        ]
        unused = f"{model} {len(history)}" if history else ""
        version = alike[-1] if alike else Version(model=model, namespace=unused)
        moved = earlier.date and version.namespace != earlier.namespace
        now = f"{name} is now {model!r}" + (" with other weights" * (model == earlier.model))
        if expected and (model != expected or moved):
            raise UnstickError(f"{now}, not {expected!r} as expected.")
        if moved:
            log.warning("%s, so the answers cached for %r are not used.", now, earlier.model)
        version.date = datetime.now(UTC).date().isoformat()
        version.fingerprint = version.fingerprint or fingerprint
        others = [other for other in history if other.namespace != version.namespace]
        self._model.cache.put({self._key("served"): HISTORY.dump_json([*others, version])})
        self._identified = version

    def check(self, model: str) -> None:
        """Stop if a reply comes from another model than the probe's did."""
        if model and model != self.current.model:
            raise UnstickError(
                f"{self._model.name} is now {model!r}, but its earlier answers came from "
                f"{self.current.model!r}. Run again to start afresh with the new model, or name "
                "a fixed version."
            )

    def _get(self, key: bytes) -> bytes | None:
        return self._model.cache.get([key]).get(key)

    def _versions(self) -> list[Version]:
        history = HISTORY.validate_json(self._get(self._key("served")) or b"[]")
        for version in history:
            # Release 0.1.0 stored none, and used these.
            if version.namespace is None:
                version.namespace = "" if version.model == history[0].model else version.model
        return history


def distance(first: Fingerprint, second: Fingerprint) -> float | None:
    """The median gap between two fingerprints, or None if they are too short to tell."""
    if min(len(first), len(second)) < LEAST_TOKENS:
        return None
    likeliest = sorted(first, key=first.__getitem__, reverse=True)[: len(second) // 2 + 1]
    return median(abs(first[token] - second.get(token, -99)) for token in likeliest)


def send_probe(caller: Caller, question: Question, call: Call) -> tuple[Question, Completion]:
    """Ask, giving up one setting for each rejection. Rejected requests are not billed."""
    while isinstance(said := caller.ask(question, call, known_good=True), Fault):
        if not (plainer := _plainer(question, said)):
            raise caller.error(said)
        question = plainer
    return question, said


def continues(caller: Caller, call: Call, question: Question, said: Completion) -> bool:
    """Whether the server continues a prefilled reply. One that starts a new turn counts more."""
    begun = caller.ask(replace(question, prefill=PREFILL), call)
    if isinstance(begun, Fault) or not (begun.usage and said.usage):
        return False
    return begun.usage[0] == said.usage[0] + 1 and bool(as_written(begun.tokens, begun.text))


def is_telling(said: Completion) -> bool:
    """Whether the reply is surely the model's own, and not blank or an outage's notice."""
    return bool(ON_TOPIC.search(said.text) or said.reasoned)


def _plainer(question: Question, fault: Fault) -> Question | None:
    if fault.kind == "too long" and question.max_tokens > SMALL_ROOM:
        return replace(question, max_tokens=question.max_tokens // 2)
    # Not every server names the setting that it objects to.
    blames_temperature = "temperature" in fault.cause.lower() or not question.top_logprobs
    if blames_temperature and question.temperature is not None:
        return replace(question, temperature=None)
    if question.top_logprobs:
        fewer = FEW_LOGPROBS if question.top_logprobs > FEW_LOGPROBS else None
        return replace(question, top_logprobs=fewer)
    return None

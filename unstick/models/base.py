"""The Model base class: label probabilities and text, through one cache and one budget."""

import hashlib
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

from unstick.errors import UnstickError
from unstick.models.budget import Budget, BudgetError
from unstick.models.cache import Cache
from unstick.models.usage import Meter, Usage

Status = Literal["ok", "unparseable", "refused", "failed"]

LOCAL = "hf/"
_COUNTING = threading.Lock()


class Prefilled(NamedTuple):
    """A user's message, and the start of the assistant's reply, which the Model continues."""

    message: str
    prefill: str

    def __str__(self) -> str:
        return "\n".join(filter(None, self))


class Conversation(tuple[str, ...]):
    """The turns of a chat, the user's first. If the last is the assistant's, it is a prefill."""

    def __str__(self) -> str:
        return "\n".join(self)


type ChatPrompt = str | Prefilled | Conversation


def turns_and_prefill(prompt: ChatPrompt) -> tuple[tuple[str, ...], str | None]:
    """The turns up to the user's last, and the start of the reply to it, if that has begun."""
    turns = (prompt,) if isinstance(prompt, str) else tuple(prompt)
    return (turns, None) if len(turns) % 2 else (turns[:-1], turns[-1])


@dataclass(frozen=True)
class Answers:
    """The words that a prompt may be answered with.

    With `several`, any number of them may apply, and the last word means that none does.
    """

    words: tuple[str, ...]
    several: bool = False

    def chosen(self, probabilities: Sequence[float]) -> list[str]:
        """The words that a scored reply amounts to."""
        shares = dict(zip(self.words, probabilities, strict=False))
        if self.several and shares:
            return [word for word in self.words[:-1] if shares[word] > 0.5] or [self.words[-1]]
        return sorted(shares, key=shares.__getitem__, reverse=True)[:1]


@dataclass(frozen=True)
class Sampling:
    """The decoding settings for a generated text."""

    max_tokens: int = 200
    temperature: float = 0.0
    seed: int = 0


class Reply(BaseModel):
    """A Model's answer to one prompt.

    A scored reply has a probability for each answer word. They sum to 1, unless several may apply.
    `tokens` and `cost` are what it took when it was first asked. `raw` is an API's reply as it
    came, which is read again each time that it is taken from the cache.
    """

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    status: Status = "ok"
    probabilities: tuple[float, ...] = ()
    text: str = ""
    #: The hidden states at the depths that were asked for, one after the other, in float32.
    state: bytes = b""
    tokens: int = 0
    cost: float = 0.0
    #: Whether a written text ended at the limit on its length.
    cut_off: bool = False
    raw: str = ""
    cacheable: bool = True

    @property
    def is_final(self) -> bool:
        """Whether a later run takes it from the cache, rather than ask again."""
        return self.cacheable and self.status != "failed"

    def dump(self) -> bytes:
        """Its entry in the cache."""
        return self.model_dump_json(exclude_defaults=True).encode()


# Replies by the position of their prompt, in any order, as soon as they are ready.
type Replies = Iterator[dict[int, Reply]]
type ScoringRequest = tuple[ChatPrompt, Answers]
type WritingRequest = tuple[str, Sampling]


class Model(ABC):
    """Turns prompts into label probabilities, or into text.

    A subclass supplies `identity`, `_score` and `_generate`. It is asked only for what the cache
    lacks, and only once for a repeated prompt.
    """

    #: Whether a text can make it refuse a prompt.
    may_refuse = True
    #: The only model id whose answers are accepted, where a server reports one.
    expected: str | None = None

    def __init__(self, name: str, budget: Budget | None = None) -> None:
        self.name = name
        self.budget = budget or Budget()
        self.usage = Usage()
        self.cache = Cache()
        self._meters: list[Meter] = []
        #: The text of the latest reply that held no answer, for error messages.
        self.last_invalid = ""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # DSPy's optimizers copy Programs freely; the weights and the counters must stay shared.
        return self

    @property
    @abstractmethod
    def identity(self) -> dict[str, str]:
        """Everything besides the request that could change an answer. It is stored: no secrets."""

    @property
    def record(self) -> dict[str, str]:
        """Its description in results and exports."""
        return {"name": self.name, **self.identity}

    @property
    def window(self) -> int | None:
        """The most tokens that a prompt may have, if that is known."""
        return None

    @property
    def layers(self) -> int:
        """The depth of its last hidden state, or 0 if none can be read."""
        return 0

    @property
    def parameters(self) -> int | None:
        """The number of its weights, if that is known."""
        return None

    @property
    def takes_prefill(self) -> bool:
        """Whether it continues a reply that was begun for it."""
        return False

    @property
    def shares_prefix(self) -> bool:
        """Whether what stands before the item need be computed only once."""
        return True

    @property
    def can_write(self) -> bool:
        """Whether it follows a request well enough to write instructions for an optimizer."""
        return False

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Each text's length in tokens: an estimate, where the tokenizer is not at hand."""
        return [len(text.encode()) // 4 + 1 for text in texts]

    def readable_share(self, texts: Sequence[str]) -> list[float]:
        """For each text, the share of its characters that the tokenizer knows."""
        return [1.0] * len(texts)

    def tells_apart(self, words: Sequence[str]) -> bool:
        """Whether these answer words reach the Model as different words."""
        return True

    def states_confidence(self, several: bool) -> bool:
        """Whether the prompt must ask for a confidence, because there are no probabilities."""
        return False

    def is_same_as(self, other: Model) -> bool:
        """Whether one model answers to both names."""
        return False

    def estimate(self, calls: int, input_tokens: int) -> float | None:
        """The expected cost in dollars of so many labelling calls, if the price is known."""
        return 0.0

    @property
    def is_free(self) -> bool:
        return self.estimate(1, 1000) == 0

    def spend_from(self, budget: Budget) -> Self:
        """Put it under a run's caps."""
        if budget.max_cost is not None and self.estimate(0, 0) is None:
            raise UnstickError(
                f"The price of {self.name} is unknown, so --max-cost cannot be kept to. "
                "Give it with --price IN,OUT, in dollars for a million tokens."
            )
        self.budget = budget
        return self

    @contextmanager
    def metered(self, meter: Meter) -> Iterator[Meter]:
        """Count the calls made within this block on `meter`."""
        self._meters.append(meter)
        try:
            yield meter
        finally:
            self._meters = [other for other in self._meters if other is not meter]

    def score(
        self,
        prompts: Sequence[ChatPrompt],
        answers: Answers | Sequence[Answers],
        depths: Sequence[int] = (),
    ) -> list[Reply]:
        """The probability of each answer word and, from the same pass, the states at `depths`."""
        if outside := [depth for depth in depths if not 0 < depth <= self.layers]:
            raise UnstickError(f"{self.name} has no hidden state at depth {outside[0]}.")
        choices = [answers] * len(prompts) if isinstance(answers, Answers) else answers
        requests = list(zip(prompts, choices, strict=True))

        def keys(read: Sequence[int]) -> list[bytes]:
            return [self._key(p, to.words, to.several, [*read] or False) for p, to in requests]

        replies = self._answer(keys(depths), requests, lambda new: self._score(new, depths))
        if depths:
            # Each also answers the request without states, unless that has an answer already.
            bare = dict(zip(keys(()), replies, strict=True))
            known = self.cache.get(list(bare))
            new = {key: one for key, one in bare.items() if one.is_final and key not in known}
            self.cache.put({k: v.model_copy(update={"state": b""}).dump() for k, v in new.items()})
        return replies

    def states(self, prompts: Sequence[ChatPrompt], depths: Sequence[int]) -> list[Reply]:
        """Only the hidden states at the prompts' ends. No layer past the deepest is run."""
        return self.score(prompts, Answers(()), depths)

    def generate(
        self, prompts: Sequence[str], sampling: Sampling | Sequence[Sampling] = Sampling()
    ) -> list[Reply]:
        """The text that it writes for each prompt."""
        each = [sampling] * len(prompts) if isinstance(sampling, Sampling) else sampling
        requests = list(zip(prompts, each, strict=True))
        keys = [self._key(prompt, astuple(how)) for prompt, how in requests]
        return self._answer(keys, requests, self._generate)

    @abstractmethod
    def _score(self, requests: list[ScoringRequest], depths: Sequence[int]) -> Replies: ...

    @abstractmethod
    def _generate(self, requests: list[WritingRequest]) -> Replies: ...

    def _from_cache(self, stored: Reply, request: ScoringRequest | WritingRequest) -> Reply | None:
        """What a stored reply means now. None has it asked again."""
        return stored

    @cached_property
    def _identity_hash(self) -> Any:
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode())

    def _key(self, *request: object) -> bytes:
        digest = self._identity_hash.copy()
        digest.update(json.dumps(request).encode())
        return bytes(digest.digest()[:16])

    def _answer[Asked: (ScoringRequest, WritingRequest)](
        self,
        keys: list[bytes],
        requests: Sequence[Asked],
        ask: Callable[[list[Asked]], Replies],
    ) -> list[Reply]:
        distinct = dict(zip(keys, requests, strict=True))
        replies = {
            key: reply
            for key, stored in self.cache.get(list(distinct)).items()
            if (reply := self._from_cache(Reply.model_validate_json(stored), distinct[key]))
        }
        for meter in self._meters:
            replies |= {key: meter.failed[key] for key in distinct if key in meter.failed}
        missing = [key for key in distinct if key not in replies]
        self._count(replies, cached=True)

        allowed = missing[: self.budget.take(len(missing))]
        try:
            for ready in ask([distinct[key] for key in allowed]) if allowed else ():
                new = {allowed[position]: reply for position, reply in ready.items()}
                replies |= new
                self.cache.put({key: one.dump() for key, one in new.items() if one.is_final})
                self._count(new, cached=False)
        finally:
            self.budget.give_back(sum(key not in replies for key in allowed))
        if len(allowed) < len(missing):
            raise BudgetError(f"Stopped at the cap of {self.budget.max_calls} model calls.")

        invalid = (reply.text for reply in replies.values() if reply.status != "ok")
        self.last_invalid = next(invalid, self.last_invalid)
        return [replies[key] for key in keys]

    def _count(self, replies: dict[bytes, Reply], cached: bool) -> None:
        with _COUNTING:
            for meter in (self.usage, *self._meters):
                meter.add(replies, cached)

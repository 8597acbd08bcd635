"""Counters of a Model's calls, tokens and cost."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unstick.models.base import Reply

# Keeps memory flat over a corpus. A Condition asks far fewer prompts than this.
MOST_REMEMBERED = 100_000


@dataclass
class Usage:
    """The calls that were made and their cost. Cached answers do not count."""

    #: What was really asked and paid.
    calls: int = 0
    cost: float = 0.0

    def add(self, replies: Mapping[bytes, Reply], cached: bool) -> None:
        if not cached:
            self.calls += len(replies)
            self.cost += sum(reply.cost for reply in replies.values())


@dataclass
class Meter(Usage):
    """A Usage that also counts what the work would take uncached: each distinct prompt, once."""

    answers: int = 0
    tokens: int = 0
    uncached_cost: float = 0.0
    on_answers: Callable[[int], None] = lambda count: None
    #: The cache keeps no failure, but while a Meter runs, a failed prompt is not asked again.
    failed: dict[bytes, Reply] = field(default_factory=dict, repr=False)
    _seen: set[bytes] = field(default_factory=set, repr=False)

    def add(self, replies: Mapping[bytes, Reply], cached: bool) -> None:
        super().add(replies, cached)
        new = [reply for key, reply in replies.items() if key not in self._seen]
        if len(self._seen) > MOST_REMEMBERED:
            self._seen.clear()
            self.failed.clear()
        self.failed |= {key: reply for key, reply in replies.items() if not reply.is_final}
        self._seen.update(replies)
        self.answers += len(new)
        self.tokens += sum(reply.tokens for reply in new)
        self.uncached_cost += sum(reply.cost for reply in new)
        self.on_answers(len(new))

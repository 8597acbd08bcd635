"""Health checks on a server: for outages, and for prompts that it truncates in silence."""

import math
import threading
import time
from dataclasses import dataclass, replace

from unstick.models.base import Answers
from unstick.models.remote import replies
from unstick.models.remote.caller import Call, Caller
from unstick.models.remote.exchange import Completion, Fault, Question, SendResult
from unstick.models.remote.probe import ModelHistory, is_telling

# In seconds. It is short, since an outage that looks like a reply may be billed like one.
PATIENCE = 30.0
# No window is this near to the size of the probe, and a count that never varies shows nothing.
TOKENS_PAST_THE_PROBE = 100
# Two counts this close are the same limit.
SAME_COUNT = 0.02
# Some APIs refuse a smaller limit on the reply.
LEAST_ROOM = 16


@dataclass(frozen=True)
class KnownGood:
    """A question that the server has answered: a labelling prompt or, before any, the probe."""

    question: Question
    said: Completion
    answers: Answers | None = None

    @property
    def bare(self) -> bool:
        return self.answers is None or replies.is_bare(self.said, self.answers)

    def vouches(self, again: Completion, notice: str | None, usable: bool) -> bool:
        """Whether a new reply to it shows that the service works, despite a possible `notice`."""
        repeats = again.text == notice
        if self.answers is None:
            as_before = again.text == self.said.text and bool(again.text.strip() or again.cut_off)
            return (is_telling(again) or as_before) and (usable or not repeats)
        if repeats and self.bare and not replies.is_bare(again, self.answers):
            return False
        reply = replies.labelled(again, self.answers, bool(self.question.top_logprobs))
        return reply.status == "ok"


class Health:
    """Tells a fault of one item from an outage, by asking a prompt that is known to work.

    One check serves every reply that came before it began.
    """

    def __init__(self, caller: Caller, history: ModelHistory, probe: KnownGood) -> None:
        self.known_good = probe
        self._caller, self._history = caller, history
        self._lock = threading.Lock()
        self._checked_at = self._sick_at = -math.inf
        self._checked, self._said = probe, probe.said

    def confirm(self, said: SendResult | None, usable: bool, asked_at: float, call: Call) -> bool:
        """Wait until the service works, and say whether it has worked since `asked_at`.

        `said` is the reply in doubt, which may be an outage's notice even if it is `usable`. An
        outage that lasts stops the run.
        """
        notice = said.text if isinstance(said, Completion) and said.text.strip() else None
        arrived, attempt = time.monotonic(), 0
        with self._lock:
            if self._checked_at < arrived:
                self._check(call)
            while not self._checked.vouches(self._said, notice, usable):
                self._sick_at = time.monotonic()
                if self._said.text == notice:
                    self._history.note_outage(self._said.text)
                self._caller.wait(self._fault(), call, attempt, arrived + PATIENCE, PATIENCE)
                attempt += 1
                self._check(call)
            return self._sick_at < asked_at and not (notice and self._history.is_outage(notice))

    def _check(self, call: Call) -> None:
        started, known = time.monotonic(), self.known_good
        said = self._caller.ask(known.question, call, known_good=True)
        if isinstance(said, Fault):
            raise self._caller.error(said)
        self._checked_at, self._checked, self._said = started, known, said

    def _fault(self) -> Fault:
        text = self._caller.route.scrub(" ".join(self._said.text.split()))[:200]
        lacking = self._checked.said.tokens and not self._said.tokens
        how = ", with no log-probabilities" if lacking else ""
        return Fault("busy", f"Even a prompt that should work gets {text!r}{how}.")


class TruncationCheck:
    """Finds prompts that a server cut without saying so, as Ollama does past its window.

    It sends a long prompt again, twice over. If the server counts no more tokens, it cuts.
    A check that passes clears every prompt up to twice that length, so a run makes few.
    """

    def __init__(self, caller: Caller, probe_tokens: int) -> None:
        self._caller, self._probe_tokens = caller, probe_tokens
        self._lock = threading.Lock()
        self._whole_tokens: float = 0
        self._whole_bytes: float = 0

    def fault(self, question: Question, said: Completion, call: Call) -> Fault | None:
        tokens = said.usage[0] if said.usage else 0
        # Where the window is known, prompts are made to fit it.
        if self._caller.route.window or tokens < self._probe_tokens + TOKENS_PAST_THE_PROBE:
            return None
        with self._lock:
            if tokens <= self._whole_tokens and question.size <= self._whole_bytes:
                return None
            twice = replace(question, prompt=f"{question.prompt}\n" * 2, max_tokens=LEAST_ROOM)
            twice = replace(twice, prefill=question.prefill * 2, earlier=question.earlier * 2)
            again = self._caller.ask(twice, call)
            if isinstance(again, Fault) and again.kind == "too long":
                # It refuses what does not fit, so it cuts nothing.
                self._whole_tokens = self._whole_bytes = math.inf
            if isinstance(again, Fault) or not again.usage:
                return None
            added = again.usage[0] - tokens
            if abs(added) <= SAME_COUNT * tokens:
                return Fault(
                    "cut",
                    f"The server read only {tokens:,} tokens of the prompt. Give it a longer "
                    "window, as with Ollama's OLLAMA_CONTEXT_LENGTH.",
                )
            growth = 1.9 if added >= 0.98 * (tokens - self._probe_tokens) else 1
            self._whole_tokens = max(self._whole_tokens, min(growth * tokens, tokens + 0.9 * added))
            self._whole_bytes = max(self._whole_bytes, growth * question.size)
        return None

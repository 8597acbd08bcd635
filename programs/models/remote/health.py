"""Tells a fault of one item from an outage, by asking a prompt that is known to work."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from unstick.programs.models.base import Answers
from unstick.programs.models.remote import replies
from unstick.programs.models.remote.caller import Call, Caller
from unstick.programs.models.remote.exchange import Completion, Fault, Question
from unstick.programs.models.remote.probe import is_telling

# In seconds. It is short, since an outage that looks like a reply may be billed like one.
PATIENCE = 30.0


class Suspect(NamedTuple):
    """A reply that may be an outage's notice. An error has no text."""

    text: str | None = None
    usable: bool = False


@dataclass(frozen=True)
class KnownGood:
    """A question that the server has answered: a labelling prompt or, before any, the probe."""

    question: Question
    said: Completion
    answers: Answers | None = None

    @property
    def bare(self) -> bool:
        return self.answers is None or replies.is_bare(self.said, self.answers)

    def vouches(self, again: Completion, suspect: Suspect) -> bool:
        """Whether a new reply to it shows that the service works."""
        repeats = again.text == suspect.text
        if self.answers is None:
            as_before = again.text == self.said.text and bool(again.text.strip() or again.cut_off)
            return (is_telling(again) or as_before) and (suspect.usable or not repeats)
        valid = (
            replies.labelled(again, self.answers, bool(self.question.top_logprobs)).status == "ok"
        )
        return valid and not (repeats and self.bare and not replies.is_bare(again, self.answers))


class Health:
    """Checks on the service. One check serves every reply that came before it began."""

    def __init__(self, caller: Caller, probe: KnownGood, on_outage: Callable[[str], None]) -> None:
        self.known_good = probe
        self._caller, self._on_outage = caller, on_outage
        self._lock = threading.Lock()
        self._checked_at = self._sick_at = -math.inf
        self._checked, self._said = probe, probe.said

    def confirm(self, suspect: Suspect, asked_at: float, call: Call) -> bool:
        """Wait until the service works, and say whether it has worked since `asked_at`.

        An outage that lasts stops the run.
        """
        arrived, attempt = time.monotonic(), 0
        with self._lock:
            if self._checked_at < arrived:
                self._check(call)
            while not self._checked.vouches(self._said, suspect):
                self._sick_at = time.monotonic()
                if self._said.text == suspect.text:
                    self._on_outage(self._said.text)
                self._caller.wait(self._fault(), call, attempt, arrived + PATIENCE, PATIENCE)
                attempt += 1
                self._check(call)
            return self._sick_at < asked_at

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

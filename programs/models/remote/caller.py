"""Getting one question answered: within the budget, and through a server's passing faults."""

import logging
import math
import random
import threading
import time
from dataclasses import dataclass, replace

from unstick.programs.errors import UnstickError
from unstick.programs.models.budget import Budget
from unstick.programs.models.remote.exchange import Completion, Fault, Question, send
from unstick.programs.models.remote.fanout import StoppedError
from unstick.programs.models.remote.price import Price
from unstick.programs.models.remote.route import KEY_VARIABLE, Route

# In seconds. An address that has never answered is more likely mistyped than down.
PATIENCE = 300.0
PATIENCE_AT_FIRST = 10.0
FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
# What a chat template may add to a prompt.
TEMPLATE_TOKENS = 200
SHORTEST_ROOM = 512

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Paid:
    """The end of a question, and what it took."""

    outcome: Completion | Fault
    tokens: int = 0
    cost: float = 0.0


class Caller:
    def __init__(self, name: str, route: Route, price: Price | None) -> None:
        self.route = route
        self.price = price
        self._who = f"{name} at {route.api_base}" if route.api_base else name
        self._answered = -math.inf
        self._warned = -math.inf

    def ask(self, question: Question, budget: Budget, stop: threading.Event) -> Paid:
        """Returns a Fault only where the server objects to this very question."""
        failing_since, wait = math.inf, FIRST_WAIT
        while True:
            paid = self._attempt(question, budget, stop)
            fault = paid.outcome
            if isinstance(fault, Completion):
                self._answered = time.monotonic()
                return paid
            if fault.kind == "fatal":
                raise self.error(fault)
            if fault.kind == "too long" and question.max_tokens >= 2 * SHORTEST_ROOM:
                # A server with a small window counts the room for reasoning against it.
                question = replace(question, max_tokens=question.max_tokens // 2)
                continue
            if fault.kind in ("too long", "rejected"):
                return paid
            failing_since = min(failing_since, time.monotonic())
            stop.wait(self._pause(fault, failing_since, wait))
            wait = min(2 * wait, LONGEST_WAIT)

    def error(self, fault: Fault) -> UnstickError:
        cause = fault.cause
        if self.route.api_base and "HTTP 401" in cause:
            cause += f" With --api-base, the key is read from {KEY_VARIABLE}."
        return UnstickError(f"{self._who} failed: {cause}")

    def _attempt(self, question: Question, budget: Budget, stop: threading.Event) -> Paid:
        price = self.price or Price(0, 0)
        size = len(question.prompt.encode(errors="replace"))
        # No tokenizer makes more than one token of a byte.
        worst = price.of(size + TEMPLATE_TOKENS, question.max_tokens)
        charge = 0.0
        budget.reserve(worst)
        try:
            if stop.is_set():
                raise StoppedError
            outcome = send(self.route, question)
            if isinstance(outcome, Fault):
                # A request whose reply was lost may still be billed.
                charge = worst if outcome.kind == "lost" else 0.0
                return Paid(outcome)
            usage = outcome.usage or (size // 4 + 1, len(outcome.text) // 4)
            charge = price.of(*usage) if outcome.usage else worst
            return Paid(outcome, sum(usage), price.of(*usage))
        finally:
            budget.settle(worst, charge)

    def _pause(self, fault: Fault, failing_since: float, wait: float) -> float:
        """How long to wait before another attempt. Stops the run if that would be too long."""
        now = time.monotonic()
        unheard = fault.kind == "unreachable" and self._answered == -math.inf
        patience = min(PATIENCE, PATIENCE_AT_FIRST) if unheard else PATIENCE
        # While other requests get through, the server is only busy.
        left = max(failing_since, self._answered) + patience - now
        asked = fault.retry_after or 0.0
        if asked > patience:
            raise UnstickError(f"{self._who} asks for a wait of {asked:.0f} s: {fault.cause}")
        if left <= 0:
            raise UnstickError(f"{self._who} gave no answer for {patience:g} s: {fault.cause}")
        if now - self._warned > LONGEST_WAIT:
            self._warned = now
            log.warning("Waiting for %s: %s", self._who, fault.cause)
        # Jitter keeps the requests that failed together from returning together.
        return max(asked, min(left, wait * random.SystemRandom().uniform(0.5, 1)))

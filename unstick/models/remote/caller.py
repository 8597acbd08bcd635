"""Sends requests within the budget, and retries transient faults with backoff."""

import logging
import math
import random
import threading
import time
from concurrent.futures import CancelledError
from dataclasses import dataclass

from unstick.errors import UnstickError
from unstick.models.budget import Budget, Price
from unstick.models.remote.exchange import Completion, Fault, Question, SendResult, send
from unstick.models.remote.route import KEY_VARIABLE, Route

# In seconds. An address that has never answered is more likely mistyped than down.
PATIENCE = 300.0
PATIENCE_AT_FIRST = 10.0
FIRST_WAIT = 0.5
LONGEST_WAIT = 30.0
# After this many server errors in a row, the prompt itself may be their cause.
TRIES_OF_AN_ITEM = 4
# What a chat template may add to a prompt.
TEMPLATE_TOKENS = 200

log = logging.getLogger(__name__)


@dataclass
class Call:
    """The work on one prompt, which may take several requests, and what they have cost."""

    budget: Budget
    stop: threading.Event
    cost: float = 0.0


class Caller:
    """The connection to one model on one server."""

    def __init__(self, name: str, route: Route, price: Price | None) -> None:
        self.route = route
        self.price = price or Price(0, 0)
        self.who = f"{name} at {route.api_base}" if route.api_base else name
        self._answered = False
        self._failing_since = math.inf
        self._warned = -math.inf

    def ask(self, question: Question, call: Call, known_good: bool = False) -> SendResult:
        """The reply, or a Fault that may be due to this prompt.

        A `known_good` prompt cannot cause a server error, so errors that last stop the run.
        """
        attempt = errors = 0
        while True:
            started = time.monotonic()
            outcome = self._send(question, call)
            if isinstance(outcome, Completion):
                self._answered, self._failing_since = True, math.inf
                return outcome
            if outcome.kind == "fatal":
                raise self.error(outcome)
            if not outcome.is_transient:
                return outcome
            self._failing_since = min(self._failing_since, started)
            unheard = outcome.kind == "unreachable" and not self._answered
            patience = min(PATIENCE, PATIENCE_AT_FIRST) if unheard else PATIENCE
            deadline = self._failing_since + patience
            errors += outcome.kind != "rate limit"
            if not known_good and (errors == TRIES_OF_AN_ITEM or time.monotonic() > deadline):
                return outcome
            self.wait(outcome, call, attempt, deadline, patience)
            attempt += 1

    def wait(
        self, fault: Fault, call: Call, attempt: int, deadline: float, patience: float
    ) -> None:
        """Pause before another attempt, or stop the run if the deadline allows none."""
        now, asked = time.monotonic(), fault.retry_after or 0.0
        if asked > patience:
            raise UnstickError(f"{self.who} asks for a wait of {asked:.0f} s: {fault.cause}")
        if now > deadline:
            raise UnstickError(f"{self.who} gave no answer for {patience:g} s: {fault.cause}")
        if now - self._warned > LONGEST_WAIT:
            self._warned = now
            log.warning("Waiting for %s: %s", self.who, fault.cause)
        # Jitter keeps the requests that failed together from returning together.
        pause = min(FIRST_WAIT * 2 ** min(attempt, 20), LONGEST_WAIT)
        pause *= random.SystemRandom().uniform(0.5, 1)
        call.stop.wait(max(asked, min(pause, deadline - now)))

    def error(self, fault: Fault) -> UnstickError:
        """The error that stops a run, with a hint if the key was refused."""
        cause = fault.cause
        if self.route.api_base and "HTTP 401" in cause:
            cause += f" With --api-base, the key is read from {KEY_VARIABLE}."
        return UnstickError(f"{self.who} failed: {cause}")

    def _send(self, question: Question, call: Call) -> SendResult:
        # No tokenizer makes more than one token of a byte.
        worst = self.price.of(question.size + TEMPLATE_TOKENS, question.max_tokens)
        charge = 0.0
        call.budget.reserve(worst)
        try:
            if call.stop.is_set():
                raise CancelledError
            outcome = send(self.route, question)
            if isinstance(outcome, Fault):
                # A request whose reply was lost may still be billed.
                charge = worst if outcome.kind == "lost" else 0.0
                return outcome
            cost = self.price.of(*outcome.tokens_used(question))
            call.cost += cost
            charge = cost if outcome.usage else worst
            return outcome
        finally:
            call.budget.settle(worst, charge)

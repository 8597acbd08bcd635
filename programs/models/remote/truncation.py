"""Finds prompts that a server cut without saying so, as Ollama does past its window."""

import math
import threading
from dataclasses import replace

from unstick.programs.models.remote.caller import Call, Caller
from unstick.programs.models.remote.exchange import Completion, Fault, Question

# No window is this near to the size of the probe, and a count that never varies shows nothing.
TOKENS_PAST_THE_PROBE = 100
# Two counts this close are the same limit.
SAME_COUNT = 0.02
# Some APIs refuse a smaller limit on the reply.
LEAST_ROOM = 16


class TruncationCheck:
    """Sends a long prompt again, twice over. If the server counts no more tokens, it cuts.

    A check that passes clears every prompt up to twice that length, so a run makes few.
    """

    def __init__(self, caller: Caller, probe_tokens: int) -> None:
        self._caller, self._probe_tokens = caller, probe_tokens
        self._lock = threading.Lock()
        self._whole_tokens: float = 0
        self._whole_bytes: float = 0

    def fault(self, question: Question, said: Completion, call: Call) -> Fault | None:
        tokens = said.usage[0] if said.usage else 0
        if tokens < self._probe_tokens + TOKENS_PAST_THE_PROBE:
            return None
        with self._lock:
            if tokens <= self._whole_tokens and question.size <= self._whole_bytes:
                return None
            twice = replace(question, prompt=f"{question.prompt}\n" * 2, max_tokens=LEAST_ROOM)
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

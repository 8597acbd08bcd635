"""Retries of one prompt, until its reply can be trusted."""

import time
from dataclasses import replace

from unstick.models.base import Answers, Reply
from unstick.models.remote import replies
from unstick.models.remote.caller import Call, Caller
from unstick.models.remote.exchange import Completion, Fault, Question, SendResult
from unstick.models.remote.health import Health, KnownGood, TruncationCheck
from unstick.models.remote.probe import ModelHistory

# Output tokens. A reply that is cut off is asked for again with each larger room in turn.
LARGER_ROOMS = (1024, 8192)
SMALLEST_ROOM = 128
TRIES_FOR_LOGPROBS = 3
# A bad reply is the item's own once it has come this often from a service that works.
BAD_REPLIES = 2
MOST_ROUNDS = 8
UNSTEADY = Fault("busy", "The service kept failing and recovering.")


class Answerer:
    """Asks again after an outage, a cut-off reply or missing log-probabilities.

    Any Completion that it returns is the model's own reply to the whole prompt.
    """

    def __init__(self, caller: Caller, history: ModelHistory, probe: KnownGood) -> None:
        self._caller, self._history = caller, history
        self._health = Health(caller, history, probe)
        self._truncation = TruncationCheck(caller, probe.said.tokens_used(probe.question)[0])
        #: The room for a reply that last worked where the usual one did not.
        self._room: int | None = None

    def label(self, question: Question, answers: Answers, call: Call, may_grow: bool) -> SendResult:
        """Ask for a label. With `may_grow`, a reply that is cut off gets more room."""
        bad, confirm = 0, self._health.confirm
        for _ in range(MOST_ROUNDS):
            asked_at = time.monotonic()
            for _ in range(TRIES_FOR_LOGPROBS):
                sized = replace(question, max_tokens=self._room or question.max_tokens)
                asked, said = self._with_room(sized, call, may_grow)
                reply = Reply(status="failed")
                if isinstance(said, Completion):
                    reply = replies.labelled(said, answers, bool(question.top_logprobs))
                if reply.text != replies.NO_LOGPROBS:
                    break
            if reply.text == replies.CUT_OFF or (isinstance(said, Fault) and said.kind == "cut"):
                return said
            if reply.text == replies.NO_LOGPROBS:
                confirm(None, False, asked_at, call)
                return said

            if isinstance(said, Completion) and reply.status == "ok":
                # A sentence from a model that gives bare answers may be a notice that names one.
                usual = replies.is_bare(said, answers) or not self._health.known_good.bare
                if usual or confirm(said, True, asked_at, call):
                    self._health.known_good = KnownGood(asked, said, answers)
                    self._room = asked.max_tokens if asked != sized else self._room
                    return said
            elif confirm(said, False, asked_at, call) and (bad := bad + 1) == BAD_REPLIES:
                return said
        return UNSTEADY

    def write(self, question: Question, call: Call) -> SendResult:
        """Ask for a text. Any text could be an outage's notice, so a health check follows it."""
        bad = 0
        for _ in range(MOST_ROUNDS):
            asked_at = time.monotonic()
            _, said = self._with_room(question, call, may_grow=False)
            valid = isinstance(said, Completion) and replies.written(said).status == "ok"
            if not self._health.confirm(said, valid, asked_at, call):
                continue
            if valid or (bad := bad + 1) == BAD_REPLIES:
                return said
        return UNSTEADY

    def _with_room(
        self, question: Question, call: Call, may_grow: bool
    ) -> tuple[Question, SendResult]:
        """Servers count the reply's room against a window or a rate limit, so it may shrink."""
        cut_off: Completion | None = None
        floor = SMALLEST_ROOM
        while True:
            said, room = self._caller.ask(question, call), question.max_tokens
            if isinstance(said, Fault):
                too_much = said.kind == "too long" or (cut_off and said.kind == "rejected")
                if not too_much:
                    return question, said
                if room // 2 < floor:
                    return question, cut_off or said
                question, may_grow = replace(question, max_tokens=room // 2), False
                continue
            self._history.check(said.model)
            if fault := self._truncation.fault(question, said, call):
                return question, fault
            larger = [size for size in LARGER_ROOMS if size > room]
            # A long reply that stopped well short of its room has met the server's window.
            at_window = SMALLEST_ROOM <= said.tokens_used(question)[1] < room / 2
            if not (said.cut_off and may_grow and larger) or at_window:
                return question, said
            cut_off, floor = said, room + 1
            question = replace(question, max_tokens=larger[0])

"""From what a server said to a Reply. These run on fresh replies and on cached ones alike."""

import regex

from unstick.models.base import Answers, Reply
from unstick.models.remote import parser
from unstick.models.remote.exchange import Completion
from unstick.models.remote.probabilities import from_confidence, from_tokens

EMPTY = "The reply was empty."
CUT_OFF = "The reply was cut off before its end."
NO_LOGPROBS = "The reply came without log-probabilities, which the model's other replies have."
# Room for "Answer:" and "confidence".
WORDS_BESIDE_A_BARE_ANSWER = 2


def labelled(said: Completion, answers: Answers, logprobs: bool) -> Reply:
    """The Reply to a request for a label.

    With `logprobs`, probabilities come from them or not at all: two scales must not mix.
    """
    reply = written(said)
    if reply.status != "ok" or reply.cut_off:
        return Reply(status="failed", text=CUT_OFF) if reply.cut_off else reply
    text, parsed = reply.text, parser.read(said.text, answers)
    if parsed is None:
        return Reply(status="refused" if parser.declines(text) else "unparseable", text=text)
    if not logprobs:
        return Reply(text=text, probabilities=from_confidence(parsed, answers))
    if measured := from_tokens(parsed, answers, said.text, said.tokens):
        return Reply(text=text, probabilities=measured)
    return Reply(status="failed", text=NO_LOGPROBS)


def written(said: Completion) -> Reply:
    """The Reply to a request for text, without the model's reasoning."""
    text = parser.after_reasoning(said.text).strip()
    if said.refused:
        return Reply(status="refused", text=text)
    if not text:
        return Reply(status="failed", text=CUT_OFF if said.cut_off else EMPTY)
    return Reply(text=text, cut_off=said.cut_off)


def is_bare(said: Completion, answers: Answers) -> bool:
    """Whether a reply has next to nothing besides answer words and a confidence."""
    text = parser.after_reasoning(said.text)
    own = set(regex.findall(r"\p{L}+", parser.comparable(" ".join(answers.words))))
    others = [word for word in regex.findall(r"\p{L}+", parser.comparable(text)) if word not in own]
    return len(others) <= WORDS_BESIDE_A_BARE_ANSWER

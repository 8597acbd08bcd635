"""Stated confidence from a local chat model, which replies `answer | confidence`.

Small models do not keep to that form by themselves. So each part is chosen as greedy decoding
would choose it, but only among the valid ones: first the answer, and then a number from 0 to 100.
"""

from collections.abc import Callable, Sequence

import numpy as np

from unstick.models.base import (
    Answers,
    ChatPrompt,
    Conversation,
    Replies,
    Reply,
    ScoringRequest,
    turns_and_prefill,
)
from unstick.models.local.tokenizer import CHAT_LEAD_IN
from unstick.models.remote.parser import ParsedAnswer
from unstick.models.remote.probabilities import from_confidence

NUMBERS = Answers(tuple(map(str, range(101))))
FEW_ANSWERS = 3
# So that a run that is stopped loses little.
REQUESTS_AT_ONCE = 128

type Score = Callable[[Sequence[ScoringRequest], Sequence[int]], Replies]


def with_stated_confidence(
    score: Score, requests: Sequence[ScoringRequest], depths: Sequence[int]
) -> Replies:
    """Replies whose probabilities come from the number that is stated."""
    for start in range(0, len(requests), REQUESTS_AT_ONCE):
        batch = requests[start : start + REQUESTS_AT_ONCE]
        # Asked together, a prompt and its continuations share one pass over the text.
        ahead = [
            _number_after(prompt, word)
            for prompt, answers in batch
            if len(answers.words) <= FEW_ANSWERS
            for word in answers.words
        ]
        replies = _by_request(score, [*batch, *ahead], depths)
        continued = {
            (prompt, answers): _number_after(prompt, ", ".join(chosen))
            for prompt, answers in batch
            if (chosen := answers.chosen(replies[prompt, answers].probabilities))
        }
        replies |= _by_request(score, [r for r in continued.values() if r not in replies], ())
        for request, number in continued.items():
            replies[request] = _stated(replies[request], replies[number], request[1])
        yield {at: replies[request] for at, request in enumerate(batch, start)}


def _by_request(
    score: Score, requests: Sequence[ScoringRequest], depths: Sequence[int]
) -> dict[ScoringRequest, Reply]:
    return {requests[at]: own for ready in score(requests, depths) for at, own in ready.items()}


def _number_after(prompt: ChatPrompt, answer: str) -> ScoringRequest:
    turns, prefill = turns_and_prefill(prompt)
    return Conversation((*turns, f"{prefill or CHAT_LEAD_IN} {answer} |")), NUMBERS


def _stated(reply: Reply, number: Reply, answers: Answers) -> Reply:
    if number.status != "ok":
        return number
    named, confidence = answers.chosen(reply.probabilities), int(np.argmax(number.probabilities))
    parsed = ParsedAnswer(frozenset(map(answers.words.index, named)), confidence / 100, (0, 0))
    said = {"probabilities": from_confidence(parsed, answers)}
    return reply.model_copy(update=said | {"text": f"{', '.join(named)} | {confidence}"})

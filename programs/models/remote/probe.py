"""One tiny call that finds what a server accepts and what its model does."""

import re
from collections.abc import Callable
from dataclasses import replace

from pydantic import BaseModel

from unstick.programs.models.remote.exchange import Completion, Fault, Question
from unstick.programs.models.remote.parser import after_reasoning
from unstick.programs.models.remote.probabilities import as_written
from unstick.programs.models.remote.served import Fingerprint

PROBE = "Is ice hot or cold? Answer with one word."
ON_TOPIC = re.compile(r"\b(ice|hot|cold)\b", re.I)
# OpenAI, Gemini, vLLM and Ollama list up to 20 likely tokens; some hosts stop at 5.
MOST_LOGPROBS = 20
FEW_LOGPROBS = 5
SMALL_ROOM = 256


class Traits(BaseModel):
    takes_temperature: bool = True
    top_logprobs: int | None = None
    reasons: bool = False


def probe(
    question: Question, ask: Callable[[Question], Completion | Fault]
) -> tuple[Question, Completion | Fault]:
    """Ask, giving up one setting for each rejection. Rejected requests are not billed."""
    said = ask(question)
    while isinstance(said, Fault) and (plainer := _plainer(question, said)):
        question = plainer
        said = ask(question)
    return question, said


def traits_of(question: Question, said: Completion) -> Traits:
    answer = after_reasoning(said.text)
    return Traits(
        takes_temperature=question.temperature is not None,
        top_logprobs=question.top_logprobs if as_written(said.tokens, said.text) else None,
        reasons=said.reasoned or answer != said.text or (said.cut_off and not answer.strip()),
    )


def is_telling(said: Completion) -> bool:
    """Whether the reply is surely the model's own, and not blank or an outage's notice."""
    return bool(ON_TOPIC.search(said.text) or said.reasoned)


def fingerprint(said: Completion) -> Fingerprint:
    top = said.tokens[0].top if said.tokens and is_telling(said) else ()
    return {spelling.hex(): logprob for spelling, logprob in top}


def _plainer(question: Question, fault: Fault) -> Question | None:
    if fault.kind == "too long" and question.max_tokens > SMALL_ROOM:
        return replace(question, max_tokens=question.max_tokens // 2)
    # Not every server names the setting that it objects to.
    blames_temperature = "temperature" in fault.cause.lower() or not question.top_logprobs
    if blames_temperature and question.temperature is not None:
        return replace(question, temperature=None)
    if question.top_logprobs:
        fewer = FEW_LOGPROBS if question.top_logprobs > FEW_LOGPROBS else None
        return replace(question, top_logprobs=fewer)
    return None

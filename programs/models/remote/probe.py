"""One tiny call that finds what a server accepts and what its model does."""

from collections.abc import Callable
from dataclasses import replace

from pydantic import BaseModel

from unstick.programs.models.remote.caller import Paid
from unstick.programs.models.remote.exchange import Completion, Fault, Question
from unstick.programs.models.remote.parser import after_reasoning

PROBE = "Is ice hot or cold? Answer with one word."
# OpenAI, Gemini, vLLM and Ollama list up to 20 likely tokens; some hosts stop at 5.
MOST_LOGPROBS = 20
FEW_LOGPROBS = 5


class Traits(BaseModel):
    takes_temperature: bool = True
    top_logprobs: int | None = None
    reasons: bool = False


def probe(question: Question, ask: Callable[[Question], Paid]) -> tuple[Traits, Paid]:
    """Ask, giving up one setting for each rejection. Rejected requests are not billed."""
    paid = ask(question)
    while isinstance(paid.outcome, Fault) and (plainer := _plainer(question, paid.outcome)):
        question = plainer
        paid = ask(question)
    said = paid.outcome
    if not isinstance(said, Completion):
        return Traits(), paid
    answer = after_reasoning(said.text)
    traits = Traits(
        takes_temperature=question.temperature is not None,
        top_logprobs=question.top_logprobs if said.tokens else None,
        reasons=said.reasoned or answer != said.text or (said.cut_off and not answer.strip()),
    )
    return traits, paid


def _plainer(question: Question, fault: Fault) -> Question | None:
    # Not every server names the setting that it objects to.
    blames_temperature = "temperature" in fault.cause.lower() or not question.top_logprobs
    if blames_temperature and question.temperature is not None:
        return replace(question, temperature=None)
    if question.top_logprobs:
        fewer = FEW_LOGPROBS if question.top_logprobs > FEW_LOGPROBS else None
        return replace(question, top_logprobs=fewer)
    return None

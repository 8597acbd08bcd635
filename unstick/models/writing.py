"""Labelling by generation, as in the papers: the Model writes its answer, which is parsed."""

from collections.abc import Sequence

from unstick.models.base import Answers, Model, Reply, Sampling
from unstick.models.remote import parser
from unstick.models.remote.probabilities import from_confidence

WRITING = Sampling(max_tokens=24)


def write_answers(model: Model, prompts: Sequence[str], answers: Sequence[Answers]) -> list[Reply]:
    """Generate an answer to each prompt, and parse it into probabilities."""
    return list(map(_read, model.generate(prompts, WRITING), answers, strict=True))


def _read(reply: Reply, answers: Answers) -> Reply:
    if reply.status != "ok":
        return reply
    # After its answer, a small Model goes on to make up the next example.
    line, line_end, _ = reply.text.partition("\n")
    parsed = parser.read(line, answers) if line_end or not reply.cut_off else None
    if parsed is None:
        return reply.model_copy(update={"status": "unparseable"})
    return reply.model_copy(update={"probabilities": from_confidence(parsed, answers)})

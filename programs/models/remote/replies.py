"""Turning what a server said into a Reply that is safe to keep."""

from unstick.programs.models.base import Answers, Reply, Status
from unstick.programs.models.remote import parser
from unstick.programs.models.remote.caller import Paid
from unstick.programs.models.remote.credentials import Scrubber
from unstick.programs.models.remote.exchange import Fault
from unstick.programs.models.remote.probabilities import from_confidence, from_tokens

LONGEST_TEXT = 500


def labelled(paid: Paid, answers: Answers, scrub: Scrubber) -> Reply:
    said = paid.outcome
    if isinstance(said, Fault):
        return costed(paid, "failed", said.cause)
    answer = parser.after_reasoning(said.text).strip()
    text = scrub(answer)[:LONGEST_TEXT]
    if said.refused:
        return costed(paid, "refused", text)
    if reading := parser.read(said.text, answers, said.cut_off):
        measured = (
            None if answers.several else from_tokens(reading, answers, said.text, said.tokens)
        )
        return costed(paid, "ok", text, measured or from_confidence(reading, answers))
    if parser.declines(answer):
        return costed(paid, "refused", text)
    if not answer:
        return costed(paid, "failed", _nothing(said.cut_off))
    return costed(paid, "failed" if said.cut_off else "unparseable", text)


def written(paid: Paid, scrub: Scrubber) -> Reply:
    said = paid.outcome
    if isinstance(said, Fault):
        return costed(paid, "failed", said.cause)
    text = scrub(parser.after_reasoning(said.text).strip())
    if said.refused:
        return costed(paid, "refused", text)
    return costed(paid, "ok", text) if text else costed(paid, "failed", _nothing(said.cut_off))


def costed(paid: Paid, status: Status, text: str, probabilities: tuple[float, ...] = ()) -> Reply:
    return Reply(
        status=status,
        probabilities=probabilities,
        text=text.encode(errors="replace").decode(),
        tokens=paid.tokens,
        cost=paid.cost,
    )


def _nothing(cut_off: bool) -> str:
    return "The reply was cut off before its answer." if cut_off else "The reply was empty."

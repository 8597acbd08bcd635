"""The thin shims through which DSPy reaches a Model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.lm15 import Message, Request, Response, Usage

from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Model, Sampling

WRITING_TOKENS = 1000


class CompactAdapter(dspy.Adapter):  # type: ignore[misc]
    """Hands DSPy the answer of a Program's own scoring path.

    DSPy's adapters would write a prompt several times longer, and ask again in JSON after a reply
    that they cannot parse. With this one, an optimizer traces exactly what is measured and shipped.
    """

    def __init__(self, answer: Callable[[], dict[str, Any]]) -> None:
        super().__init__()
        self._answer = answer

    def __call__(self, *arguments: Any, **keywords: Any) -> list[dict[str, Any]]:
        return [self._answer()]


@dataclass
class Engine:
    """Lets DSPy's proposers write with a Model, through its cache and its budget."""

    model: Model

    def complete(self, request: Request) -> Response:
        parts = [request.system, *(message.text for message in request.messages)]
        config = request.config
        sampling = Sampling(
            config.max_tokens or WRITING_TOKENS, config.temperature or 0.0, config.seed or 0
        )
        [reply] = self.model.generate(["\n\n".join(filter(None, parts))], sampling)
        # Half an instruction, or a refusal, must not become a candidate. DSPy cannot parse "".
        text = reply.text if reply.status == "ok" and not reply.cut_off else ""
        return Response(None, request.model, Message.assistant(text), "stop", Usage())


def as_lm(model: Model, **settings: Any) -> dspy.LM:
    return dspy.LM("unstick/model", engine=Engine(model), cache=False, num_retries=0, **settings)


def as_model(lm: Any) -> Model:
    """The Model behind a `dspy.LM`."""
    if lm is None:
        raise UnstickError("No model is set. Call dspy.configure(lm=...) first.")
    if isinstance(getattr(lm, "engine", None), Engine):
        model: Model = lm.engine.model
        return model
    from unstick.programs.models.remote.model import RemoteModel

    return RemoteModel.from_lm(lm)

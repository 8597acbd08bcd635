"""A Model as a `dspy.LM`, and any `dspy.LM` as a Model."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any, Self
from weakref import WeakKeyDictionary

import dspy
from dspy.lm15 import Message, Request, Response, Usage

from unstick.errors import UnstickError
from unstick.models.base import Answers, ChatPrompt, Model, Prefilled, Sampling
from unstick.models.gathering import ask

WRITING_TOKENS = 1000
_MODELS: WeakKeyDictionary[Any, Model] = WeakKeyDictionary()


@dataclass
class Engine:
    """Answers DSPy's requests through a Model's cache and caps.

    A request whose config has the extension `answers` is scored, and may end in a prefill. Any
    other is written. The whole Reply, with its probabilities and status, is the `provider_data`.
    """

    model: Model

    def complete(self, request: Request) -> Response:
        if any(part.type != "text" for message in request.messages for part in message.parts):
            raise UnstickError(f"{self.model.name} is used for text only, and was sent more.")
        parts = [request.system, *(message.text for message in request.messages)]
        prompt, config = "\n\n".join(filter(None, parts)), request.config
        if answers := (config.extensions or {}).get("answers"):
            words = Answers(tuple(answers["words"]), answers["several"])
            is_begun = request.messages[-1].role == "assistant"
            begun = Prefilled("\n\n".join(filter(None, parts[:-1])), parts[-1] or "")
            reply = ask(self.model, begun if is_begun else prompt, words)
            text = ", ".join(words.chosen(reply.probabilities))
        else:
            room = config.max_tokens or WRITING_TOKENS
            seed = config.seed or 0 if config.temperature else 0
            reply = ask(self.model, prompt, Sampling(room, config.temperature or 0.0, seed))
            # Half an instruction, or a refusal, must not become a candidate. DSPy cannot parse "".
            text = reply.text if reply.status == "ok" and not reply.cut_off else ""
        data = reply.model_dump(mode="json", exclude={"raw"})
        message = Message.assistant(text)
        return Response(None, request.model, message, "stop", Usage(), provider_data=data)


class ModelLM(dspy.LM):  # type: ignore[misc]
    """The `dspy.LM` of a Model."""

    def copy(self, **changes: Any) -> Any:
        # DSPy asks for another sample by a rollout id, which an engine never sees.
        seed = {"seed": changes["rollout_id"]} if "rollout_id" in changes else {}
        return super().copy(**seed | changes)

    def dump_state(self) -> None:
        """Nothing: a saved Program names its Model itself, and so holds no key or address."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def as_messages(chat: ChatPrompt) -> list[Any]:
    """A prompt's turns as DSPy's messages."""
    turns = [chat] if isinstance(chat, str) else chat
    return [role(turn) for role, turn in zip(cycle([Message.user, Message.assistant]), turns)]


def as_lm(model: Model, **settings: Any) -> ModelLM:
    return ModelLM(model.name, engine=Engine(model), cache=False, num_retries=0, **settings)


def as_model(lm: Any) -> Model:
    """The Model behind a `dspy.LM`. Any LM but ours is called as an API model is."""
    if lm is None:
        raise UnstickError("No model is set. Call dspy.configure(lm=...) first.")
    if isinstance(lm, ModelLM):
        return lm.engine.model  # type: ignore[no-any-return]
    from unstick.models.remote.model import RemoteModel

    if lm not in _MODELS:
        _MODELS[lm] = RemoteModel(lm)
    return _MODELS[lm]

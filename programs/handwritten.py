"""The prompts that a person would write."""

from collections.abc import Iterable
from typing import Any

import dspy

from unstick.errors import UnstickError
from unstick.models.base import Model
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.adapter import ONE_LABEL, SEVERAL_LABELS, Style
from unstick.programs.prompts.signature import Interface
from unstick.task import Task, as_yes_or_no, normalise, sentences

STEM = 4

# Definitions of neighbouring concepts, from narrow to broad, to put in place of a Task's own.
MISALIGNED = {
    "foxnews": "Hate speech attacks people because of who they are, such as their race, religion, "
    "gender or origin.",
    "twitter-hate": "Hate speech expresses hatred of a group, or sets out to degrade or humiliate "
    "its members.",
    "gametox": "Toxic messages are insults, other offensive remarks, hate, harassment, threats or "
    "extremism.",
    "olid": "Offensive language is profanity, or an offence aimed at someone, whether veiled or "
    "direct.",
    "general": "Toxic language is rude, disrespectful or unreasonable enough to make someone leave "
    "a discussion.",
    "gaming": "Toxic behaviour is anything that disrupts other people's play or spoils their "
    "enjoyment of a game.",
}
SCOPES = {"foxnews": "narrow", "twitter-hate": "narrow", "gametox": "medium", "olid": "medium"}
SCOPES |= {"general": "broad", "gaming": "broad"}


def hand_written(
    task: Task, model: Model, definition: str | None = None, examples: Iterable[Any] = ()
) -> PromptProgram:
    """A plain prompt. With no definition, it also lacks the context line and the descriptions."""
    known = task.definition if definition is None else definition
    instruction, words = _question(task, model, known)
    style = Style(words, informed=definition is not None)
    return _program(task, model, instruction, definition or "", style).varied(examples=examples)


def from_template(task: Task, model: Model, template: str) -> PromptProgram:
    """A user's own prompt, word for word. It is answered with the labels' own names."""
    if not model.tells_apart(task.names):
        raise UnstickError(
            f"Your own prompts are answered with the labels' names, and {model.name} cannot spell "
            "them. Rename the labels, or choose another model."
        )
    style = Style(tuple(task.names), template=template)
    return _program(task, model, template, task.definition, style)


def _program(
    task: Task, model: Model, instruction: str, definition: str, style: Style
) -> PromptProgram:
    interface = Interface.of(task)
    predict = dspy.Predict(interface.signature(task.multilabel, instruction, definition))
    return PromptProgram(task, model, predict, style, interface)


def _question(task: Task, model: Model, definition: str) -> tuple[str, tuple[str, ...]]:
    """The instruction, and the answer word for each label."""
    if words := as_yes_or_no(task):
        if task.concept:
            return f"Does the text show {task.concept}?", words
        if definition.strip():
            # Labels such as 1 and 0 name nothing, so even zero-shot must be told what is asked.
            first_sentence = sentences(definition)[0]
            return f"{first_sentence} Is that true of the text?", words
    instruction = SEVERAL_LABELS if task.multilabel else ONE_LABEL
    stems = (normalise(name)[:STEM] for name in task.labels)
    if task.concept and not (task.multilabel or any(s in normalise(task.concept) for s in stems)):
        # Labels such as "relevant" do not say what the task is about.
        instruction = f"With regard to {task.concept}, which label fits the text?"
    if model.tells_apart(task.names):
        return instruction, tuple(task.names)
    return instruction, tuple(str(number + 1) for number in range(len(task.labels)))

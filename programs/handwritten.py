"""The prompts that a person would write."""

from collections.abc import Iterable
from typing import Any

from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Model
from unstick.programs.prompted import Form, PromptProgram
from unstick.programs.task import Task, fold, sentences

ONE_LABEL = "Which label fits the text?"
SEVERAL_LABELS = "Which of the labels fit the text?"
STEM = 4
YES_AND_NO = {"1": "yes", "true": "yes", "yes": "yes", "0": "no", "false": "no", "no": "no"}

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


def hand_written(
    task: Task, model: Model, definition: str | None = None, examples: Iterable[Any] = ()
) -> PromptProgram:
    """With no definition (None), the prompt also goes without the context line and descriptions."""
    instruction, words = _question(
        task, model, task.definition if definition is None else definition
    )
    form = Form(words, informed=definition is not None)
    return PromptProgram(task, model, instruction, form, definition or "", examples)


def from_template(task: Task, model: Model, template: str) -> PromptProgram:
    """A user's own prompt, word for word. It is answered with the labels' own names."""
    if not model.tells_apart(task.names):
        raise UnstickError(
            f"Your own prompts are answered with the labels' names, and {model.name} cannot spell "
            "them. Rename the labels, or choose another model."
        )
    form = Form(tuple(task.names), template=template)
    return PromptProgram(task, model, ONE_LABEL, form, task.definition)


def as_yes_or_no(task: Task) -> tuple[str, ...]:
    """The answer word for each label, if the labels are two codes such as 1 and 0."""
    words = tuple(YES_AND_NO.get(fold(name), "") for name in task.labels)
    return words if task.binary and set(words) == {"yes", "no"} else ()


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
    stems = (fold(name)[:STEM] for name in task.labels)
    if (
        task.concept
        and not task.multilabel
        and not any(stem in fold(task.concept) for stem in stems)
    ):
        # Labels such as "relevant" do not say what the task is about.
        instruction = f"With regard to {task.concept}, which label fits the text?"
    if model.tells_apart(task.names):
        return instruction, tuple(task.names)
    return instruction, tuple(str(number + 1) for number in range(len(task.labels)))

"""Making a prompt fit a Model's window: examples go first, then the end of the text."""

from collections.abc import Sequence
from dataclasses import replace
from operator import ne
from typing import NamedTuple

from unstick.errors import UnstickError
from unstick.models.base import ChatPrompt, Model
from unstick.programs.prompts.prompt import Item, Prompt

# Examples and the label list leave a quarter of the window to the text.
FIXED_SHARE = 0.75
LEAST_TEXT_TOKENS = 32
MOST_CHARACTERS = 100_000
# Where a text meets the prompt, their tokens can split otherwise than they do alone.
TOKENS_AT_SEAMS = 8


class TooLongError(UnstickError):
    """A prompt leaves no room for the text, even without its examples."""


class Query(NamedTuple):
    """A rendered prompt, its parts, and whether its text lost its end."""

    chat: ChatPrompt
    prompt: Prompt
    shortened: bool


def fixed_tokens(prompt: Prompt, model: Model) -> int:
    return model.count_tokens([prompt.render(Item(""))])[0]


def is_crowded(prompt: Prompt, model: Model) -> bool:
    """Whether it leaves too little of the window to the text."""
    if model.window is None:
        return False
    room = min(FIXED_SHARE * model.window, model.window - LEAST_TEXT_TOKENS)
    return fixed_tokens(prompt, model) > room


def fit_examples(prompt: Prompt, model: Model) -> Prompt:
    """Drop examples from the end until there is room. A definition is never cut."""
    while prompt.examples and is_crowded(prompt, model):
        prompt = replace(prompt, examples=prompt.examples[:-1])
    if model.window and (needed := fixed_tokens(prompt, model)) > model.window - LEAST_TEXT_TOKENS:
        raise TooLongError(
            f"The definition, labels and instruction take {needed} tokens, and {model.name} reads "
            f"{model.window}, of which the text needs at least {LEAST_TEXT_TOKENS}. "
            "Shorten the definition, or use a model with a longer window."
        )
    return prompt


def fit(prompts: Sequence[Prompt], items: Sequence[Item], model: Model) -> list[Query]:
    """Each item's prompt, within the window."""
    # By identity, since hashing dozens of examples for each item would take longer than scoring.
    fitted = {key: fit_examples(p, model) for key, p in {id(p): p for p in prompts}.items()}
    prompts = [fitted[id(prompt)] for prompt in prompts]
    kept = [Item(*(part[:MOST_CHARACTERS] for part in item)) for item in items]
    chats = [prompt.chat(item) for prompt, item in zip(prompts, kept, strict=True)]
    rendered = list(map(str, chats))
    window = model.window or 0
    unsure = _may_overflow(prompts, kept, rendered, model) if window else []
    for at, tokens in zip(unsure, model.count_tokens([rendered[at] for at in unsure]), strict=True):
        while tokens > window:
            fixed = fixed_tokens(prompts[at], model)
            kept[at] = _cut(kept[at], (window - fixed) / (tokens - fixed))
            chats[at] = prompts[at].chat(kept[at])
            tokens = model.count_tokens([str(chats[at])])[0]
    return list(map(Query, chats, prompts, map(ne, kept, items, strict=True), strict=True))


def _may_overflow(
    prompts: Sequence[Prompt], items: Sequence[Item], rendered: Sequence[str], model: Model
) -> list[int]:
    """An ASCII character is at most one token, so most texts fit without being tokenized."""

    # By identity, as above.
    most_characters = {
        key: len(p.render(Item("")))
        + (model.window or 0)
        - fixed_tokens(p, model)
        - TOKENS_AT_SEAMS
        for key, p in {id(p): p for p in prompts}.items()
    }
    return [
        at
        for at, (prompt, item) in enumerate(zip(prompts, items, strict=True))
        if len(rendered[at]) > most_characters[id(prompt)] or not "".join(item).isascii()
    ]


def _cut(item: Item, share: float) -> Item:
    """Keep that share of the characters. The text is not cut below half of them for the rest."""
    room = int(len("".join(item)) * share)
    text = item.text[: max(room // 2, room - len(item.beside) - len(item.written))]
    written = item.written[: room - len(text)]
    return Item(text, item.beside[: room - len(text) - len(written)], written)

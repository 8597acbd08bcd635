"""Making a prompt fit a Model's window: examples go first, then the end of the text."""

from collections.abc import Sequence
from functools import cache

from unstick.programs.errors import UnstickError
from unstick.programs.models.base import Model
from unstick.programs.prompt import Item, Prompt

# Examples and the label list leave a quarter of the window to the text.
FIXED_SHARE = 0.75
LEAST_TEXT_TOKENS = 32
MOST_CHARACTERS = 100_000
# Where a text meets the prompt, their tokens can split otherwise than they do alone.
TOKENS_AT_SEAMS = 8


class TooLongError(UnstickError):
    """A prompt leaves no room for the text, even without its examples."""


def fixed_tokens(prompt: Prompt, model: Model) -> int:
    return model.count_tokens([prompt.render(Item(""))])[0]


def is_crowded(prompt: Prompt, model: Model) -> bool:
    if model.window is None:
        return False
    room = min(FIXED_SHARE * model.window, model.window - LEAST_TEXT_TOKENS)
    return fixed_tokens(prompt, model) > room


def fit_examples(prompt: Prompt, model: Model) -> Prompt:
    """Drop examples from the end until there is room. A definition is never cut."""
    while prompt.examples and is_crowded(prompt, model):
        prompt = prompt.without_last_example()
    if model.window and (needed := fixed_tokens(prompt, model)) > model.window - LEAST_TEXT_TOKENS:
        raise TooLongError(
            f"The definition, labels and instruction take {needed} tokens, and {model.name} reads "
            f"{model.window}, of which the text needs at least {LEAST_TEXT_TOKENS}. "
            "Shorten the definition, or use a model with a longer window."
        )
    return prompt


def fit_texts(
    prompts: Sequence[Prompt], items: Sequence[Item], model: Model
) -> tuple[list[str], list[bool]]:
    """The rendered prompts, and for each whether its text lost its end."""
    kept = [Item(item.text[:MOST_CHARACTERS], item.beside[:MOST_CHARACTERS]) for item in items]
    rendered = [prompt.render(item) for prompt, item in zip(prompts, kept, strict=True)]
    window = model.window or 0
    unsure = _may_overflow(prompts, kept, rendered, model) if window else []
    for at, tokens in zip(unsure, model.count_tokens([rendered[at] for at in unsure]), strict=True):
        while tokens > window:
            fixed = fixed_tokens(prompts[at], model)
            kept[at] = _cut(kept[at], (window - fixed) / (tokens - fixed))
            rendered[at] = prompts[at].render(kept[at])
            tokens = model.count_tokens([rendered[at]])[0]
    return rendered, [item != whole for item, whole in zip(kept, items, strict=True)]


def _may_overflow(
    prompts: Sequence[Prompt], items: Sequence[Item], rendered: Sequence[str], model: Model
) -> list[int]:
    """An ASCII character is at most one token, so most texts fit without being tokenized."""

    @cache
    def most_characters(prompt: Prompt) -> int:
        room = (model.window or 0) - fixed_tokens(prompt, model) - TOKENS_AT_SEAMS
        return len(prompt.render(Item(""))) + room

    return [
        at
        for at, (prompt, item) in enumerate(zip(prompts, items, strict=True))
        if len(rendered[at]) > most_characters(prompt) or not "".join(item).isascii()
    ]


def _cut(item: Item, share: float) -> Item:
    """Keep that share of the characters. Neither part is cut below half of them for the other."""
    room = int((len(item.text) + len(item.beside)) * share)
    text = item.text[: max(room // 2, room - len(item.beside))]
    return Item(text, item.beside[: room - len(text)])

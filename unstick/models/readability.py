"""Checks that a Model can read the texts and answer them, before any figure is computed."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import regex
from numpy.typing import NDArray

from unstick.errors import UnstickError
from unstick.models.base import Model
from unstick.objectives import Flags, Floats

TEXTS_TO_READ = CHARACTERS_TO_READ = 1000
LETTERS, SYMBOL = regex.compile(r"\p{L}[\p{L}\p{M}]*"), regex.compile(r"[\p{S}\p{N}]")

# For each word, the share of its characters that something can read.
type ReadableShare = Callable[[Sequence[str]], Sequence[float]]


def unreadable(share: ReadableShare, texts: Iterable[str]) -> Flags:
    """Whether most of each text's letters are lost, as in a tokenizer's token for the unknown."""
    return _lost_shares(share, texts, lambda known: 1 - known) > 0.5


def misspelt(share: ReadableShare, texts: Iterable[str]) -> Flags:
    """Stricter than `unreadable`: one unknown letter spoils a word."""
    return _lost_shares(share, texts, lambda known: known < 1) > 0.5


def check_readable(
    model: Model, texts: Iterable[str], source: str, needed: bool = True
) -> list[str]:
    """Stop if the Model is `needed` and most texts are `misspelt`. Returns a note if some are."""
    spoiled = misspelt(model.readable_share, islice(texts, TEXTS_TO_READ)).mean()
    finding = f"{model.name} cannot spell most words in {spoiled:.0%} of the texts of {source}."
    if spoiled > 0.5 and needed:
        raise UnstickError(
            f"{finding} Choose a model whose tokenizer knows their script, or optimize with "
            "--conditions supervised, which uses no language model."
        )
    return [finding] if spoiled >= 0.01 else []


def spelled_words(text: str) -> list[str]:
    """Its runs of letters. A text that has none says all that it says in emoji, or in digits."""
    return list(LETTERS.findall(text) or SYMBOL.findall(text))


def _lost_shares(
    share: ReadableShare, texts: Iterable[str], loss: Callable[[float], float]
) -> Floats:
    """`loss` turns the share of a word's letters that are known into the share that is lost."""
    starts = (text[:CHARACTERS_TO_READ] for text in texts)
    words = [
        [] if text.isascii() and LETTERS.search(text) else spelled_words(text) for text in starts
    ]
    foreign = [word for word in set().union(*words) if not (word.isascii() and word.isalnum())]
    known = share(foreign) if foreign else []
    lost = {word: len(word) * loss(share) for word, share in zip(foreign, known, strict=True)}
    return np.array(
        [sum(lost.get(word, 0) for word in its) / max(sum(map(len, its)), 1) for its in words]
    )


def check_answers(status: NDArray[np.object_], model: Model, asked: str) -> None:
    """Stop if most texts got no usable answer under the prompt that `asked` names."""
    bad = status[~np.isin(status, ["ok", "unreadable"])]
    if len(bad) > len(status) / 2:
        example = f" One reply: {model.last_invalid!r}" if model.last_invalid else ""
        raise UnstickError(
            f"{model.name} gave no usable answer to {len(bad)} of {len(status)} texts under "
            f"{asked} (mostly {pd.Series(bad).mode()[0]}).{example}"
        )

"""Choosing a sentence encoder for the language of the training texts."""

from collections.abc import Iterable

import numpy as np
import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from unstick.models.encoders.embeddings import (
    DEFAULT_ENCODER,
    MULTILINGUAL_ENCODER,
    NOT_LATIN,
    Encoder,
)
from unstick.models.readability import CHARACTERS_TO_READ, TEXTS_TO_READ, spelled_words

MENTION_OR_LINK = regex.compile(r"[@#]\w+|https?://\S+")
# Shorter words are in an English vocabulary whatever their language.
TELLING_LENGTH = 4
MOST_IN_OTHER_SCRIPTS, LEAST_KNOWN_WORDS, LEAST_STOP_WORDS = 0.2, 0.5, 0.25


def choose_encoder(
    texts: Iterable[str], english: str = DEFAULT_ENCODER, exact: bool = False
) -> Encoder:
    """The `english` encoder for English texts, and a multilingual one for any others."""
    return Encoder(english if is_english(texts) else MULTILINGUAL_ENCODER, exact=exact)


def is_english(texts: Iterable[str]) -> bool:
    """Whether few texts are in another script, and most long words are in an English vocabulary.

    Jargon has few such words, and is told by its stop words.
    """
    every = sorted(text[:CHARACTERS_TO_READ].lower() for text in texts)
    sample = every[:: len(every) // TEXTS_TO_READ + 1]
    split = [spelled_words(MENTION_OR_LINK.sub(" ", text)) for text in sample]
    words = [word for its in split for word in its]
    telling = [word for word in words if len(word) >= TELLING_LENGTH or not word.isascii()]
    if not telling:
        return True
    other_script = [2 * len(NOT_LATIN.findall(text)) > len(text) for text in map("".join, split)]
    vocabulary = Encoder().tokenizer
    known = np.mean([vocabulary.token_to_id(word) is not None for word in telling])
    stop_words = np.mean([word in ENGLISH_STOP_WORDS for word in words])
    return bool(
        np.mean(other_script) <= MOST_IN_OTHER_SCRIPTS
        and (known >= LEAST_KNOWN_WORDS or stop_words >= LEAST_STOP_WORDS)
    )

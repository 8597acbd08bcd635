"""The evidence that a panel combines, as named blocks with a row for each item."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import logit
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

from unstick.programs.counts import Floats
from unstick.programs.embeddings import MOST_CHARACTERS, Encoder
from unstick.programs.predictions import Scores
from unstick.programs.prompt import Item
from unstick.programs.prompted import PromptProgram
from unstick.programs.readout import Block

ENCODER = "intfloat/e5-small-v2"
SUREST = 1e-4
# Hashed, so that an export holds no vocabulary of the training texts.
NGRAMS = HashingVectorizer(
    analyzer="char_wb", ngram_range=(2, 5), n_features=2**16, alternate_sign=False, norm=None
)


@dataclass(frozen=True)
class TextFeatures:
    """What needs no language model: a sentence embedding, and perhaps character n-grams."""

    encoder: Encoder
    #: Each n-gram's inverse document frequency.
    rarity: Floats | None = None

    @classmethod
    def fit(cls, items: Sequence[Item]) -> Self:
        documents = _counts(items).getnnz(axis=0)
        return cls(Encoder(ENCODER), np.log((1 + len(items)) / (1 + documents)) + 1)

    def __call__(self, items: Sequence[Item]) -> dict[str, Block]:
        blocks = {"embedding": self.encoder.embed([_whole(item) for item in items])}
        if self.rarity is not None:
            counts = _counts(items)
            counts.data = (1 + np.log(counts.data)) * self.rarity[counts.indices]
            blocks["ngrams"] = normalize(counts)
        return blocks


def ask(
    name: str, question: PromptProgram, items: Sequence[Item], state: bool
) -> tuple[dict[str, Block], Scores]:
    """Its answers' log-odds, and perhaps the hidden states. An invalid answer favours no label."""
    scores, replies = question.ask(items, state)
    chance = 0.5 if question.task.multilabel else 1 / len(question.task.labels)
    known = np.nan_to_num(scores.probabilities, nan=chance)
    blocks = {f"answer {name}": logit(np.clip(known, SUREST, 1 - SUREST))}
    if state:
        size = max(len(reply.state) for reply in replies)
        states = b"".join(reply.state or bytes(size) for reply in replies)
        blocks[f"state {name}"] = (
            np.frombuffer(states, np.float16).reshape(len(items), -1).astype(np.float32)
        )
    return blocks, scores


def _whole(item: Item) -> str:
    return f"{item.text[:MOST_CHARACTERS]}\n{item.beside[:MOST_CHARACTERS]}".strip()


def _counts(items: Sequence[Item]) -> Any:
    return NGRAMS.transform(map(_whole, items))

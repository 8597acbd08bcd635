"""The evidence that a panel combines, as named blocks with a row for each item."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

from unstick.models.encoders.embeddings import MOST_CHARACTERS, Encoder
from unstick.models.encoders.language import choose_encoder
from unstick.models.readability import unreadable
from unstick.objectives import Flags, Floats
from unstick.programs.long_texts import LONGEST_TEXT, Room, Windows
from unstick.programs.predictions import Scores
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.prompt import Item
from unstick.programs.trained.readout import Block

ENCODER = "intfloat/e5-small-v2"
SUREST = 1e-4
# A character that fewer training texts have was not learnt.
LEAST_TEXTS = 2
# Hashed, so that an export holds no vocabulary of the training texts.
NGRAMS = HashingVectorizer(
    analyzer="char_wb", ngram_range=(2, 5), n_features=2**16, alternate_sign=False, norm=None
)


@dataclass(frozen=True)
class TextFeatures:
    """The features that need no language model: a sentence embedding, and perhaps n-grams."""

    encoder: Encoder
    #: Each n-gram's inverse document frequency. The `supervised` of format 1 has none.
    rarity: Floats | None = None
    #: The characters of the training texts. An export may lack it.
    alphabet: str | None = None
    #: Whether a long text is read in windows. Exports of format 1 read only its start.
    reads_whole: bool = True

    @classmethod
    def fit(cls, items: Sequence[Item]) -> Self:
        encoder = choose_encoder((item.text for item in items), ENCODER)
        texts = _counts(items, LONGEST_TEXT).getnnz(axis=0)
        return cls(encoder, np.log((1 + len(items)) / (1 + texts)) + 1, _alphabet(items))

    def unreadable(self, items: Sequence[Item]) -> Flags:
        """Whether neither the encoder nor the n-grams can read each text."""
        texts = [item.text.lower() for item in items]
        lost = unreadable(partial(self.encoder.readable_share, alphabet=self.alphabet), texts)
        return lost if self.rarity is None else lost & unreadable(self._seen_share, texts)

    def unreadable_out_of_fold(self, items: Sequence[Item], folds: NDArray[np.intp]) -> Flags:
        """The same for the training items, each by what the other folds hold."""
        lost = np.zeros(len(items), dtype=bool)
        for held in (folds == fold for fold in np.unique(folds)):
            trained = replace(self, alphabet=_alphabet(list(compress(items, ~held))))
            lost[held] = trained.unreadable(list(compress(items, held)))
        return lost

    def shortens(self, items: Sequence[Item]) -> Flags:
        windows = self._windows(items)
        too_long = [max(map(len, item)) > MOST_CHARACTERS for item in windows.items]
        cut = self.encoder.shortens([_whole(item) for item in windows.items]) | too_long
        return windows.any(cut) | windows.cut

    def _windows(self, items: Sequence[Item]) -> Windows:
        room = Room(self.encoder.window, MOST_CHARACTERS - 1, self.encoder.count_tokens)
        return Windows.of(items, room if self.reads_whole else None)

    def _seen_share(self, words: Sequence[str]) -> list[float]:
        if self.alphabet is not None:
            return [sum(map(self.alphabet.__contains__, word)) / len(word) for word in words]
        # Unseen n-grams share hashes with seen ones, so this is only the second best evidence.
        assert self.rarity is not None
        unseen = self.rarity == self.rarity.max()
        return list(1.0 * (NGRAMS.transform(words) @ unseen == 0))

    def __call__(self, items: Sequence[Item]) -> dict[str, Block]:
        windows = self._windows(items)
        blocks = {"embedding": windows.mean(self.encoder.embed(list(map(_whole, windows.items))))}
        if self.rarity is not None:
            counts = _counts(items, LONGEST_TEXT if self.reads_whole else MOST_CHARACTERS)
            counts.data = (1 + np.log(counts.data)) * self.rarity[counts.indices]
            blocks["ngrams"] = normalize(counts)
        return blocks


def ask(
    name: str, question: PromptProgram, items: Sequence[Item], depths: Sequence[int] = ()
) -> tuple[dict[str, Block], Scores]:
    """Its answers' log-odds, and the hidden states at `depths`.

    An invalid answer favours no label, and nor does a pass that stops before the last layer.
    """
    scores, joined = question.ask(items, depths)
    chance = 0.5 if question.task.multilabel else 1 / len(question.task.labels)
    known = np.nan_to_num(scores.probabilities, nan=chance)
    blocks = {f"answer {name}": logit(np.clip(known, SUREST, 1 - SUREST))}
    if depths:
        states = joined.reshape(len(items), len(depths), -1).swapaxes(0, 1)
        names = (state_block(name, depth, question.model.layers) for depth in depths)
        blocks |= dict(zip(names, states, strict=True))
    return blocks, scores


def state_block(question: str, depth: int, layers: int) -> str:
    return f"state {question}" + f" at {depth}" * (depth < layers)


def _alphabet(items: Sequence[Item]) -> str:
    counts = Counter(character for item in items for character in set(_whole(item).lower()))
    return "".join(sorted(character for character, texts in counts.items() if texts >= LEAST_TEXTS))


def _whole(item: Item, most: int = MOST_CHARACTERS) -> str:
    return f"{item.text[:most]}\n{item.beside[:MOST_CHARACTERS]}".strip()


def _counts(items: Sequence[Item], most: int) -> Any:
    return NGRAMS.transform(_whole(item, most) for item in items)

"""Finding the pairs of texts that have nearly the same words, in linear time.

Short texts are matched exactly, by deletion neighbourhoods: two that are one word apart become
equal when a word is deleted. Longer ones are matched by MinHash (Broder 1997) on word pairs.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
import regex
from numpy.typing import NDArray

from unstick.data.splits.sampling import Indices

# Mentions, with the "RT" or "via" before them, and links.
DECORATION = re.compile(
    r"(?:\b(?:rt|via)\W{0,3})?(?<![a-z0-9])@(?:\w+(?=:)|[a-z0-9_]+)"
    r"|(?:https?://|www\.|pic\.twitter\.com/)[!-~]+",
    re.IGNORECASE,
)
# Lines that share fewer words, such as "where are you going", are alike by chance.
LEAST_SHARED_WORDS = 5
LEAST_WORDS_FOR_MINHASH, MOST_WORDS_FOR_DELETION = 10, 24
# The share of two texts' word pairs that both must have: about one word in seven may differ.
LEAST_SIMILARITY = 0.55
BANDS, HASHES_A_BAND = 16, 4
CHARACTERS_AT_ONCE, PAIRS_AT_ONCE = 500_000, 100_000

type Hashes = NDArray[np.uint64]

# Odd, so that multiplying by one loses no bit. They are fixed, since the splits depend on them.
FACTORS = pd.util.hash_array(np.arange(1, BANDS * HASHES_A_BAND + 1)) | np.uint64(1)
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = regex.compile(
    rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]*"
    rf"|[{UNSPACED}]\p{{M}}*|\p{{So}}",
    regex.V1,
)
# Finds the same words in ASCII, several times faster.
ASCII_WORD = regex.compile(r"[a-z0-9]+")


@dataclass(frozen=True)
class Sketches:
    """Hashes of each text, by which texts are compared. Each array has a row for each text."""

    #: A hash of all its words. Texts that differ only in decoration have the same one.
    whole: Hashes
    length: Indices
    first_words: NDArray[np.uint32]
    minhashes: NDArray[np.uint16]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        batch = np.cumsum([len(text) + 1 for text in texts]) // CHARACTERS_AT_ONCE
        starts = np.unique(batch, return_index=True)[1].tolist()
        ends = [*starts[1:], len(texts)]
        parts = [_sketch(texts[start:end]) for start, end in zip(starts, ends, strict=True)]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def similar_pairs(self) -> tuple[Indices, NDArray[np.float64]]:
        """Pairs of positions, and the similarity of each. One word apart counts as 1.

        Of many texts that are all alike, there are only enough pairs to connect them.
        """
        # In the order of their hashes, so that the order of the texts changes nothing.
        distinct = np.unique(self.whole, return_index=True)[1]
        found = [*self._one_word_apart(distinct), *self._overlapping(distinct)]
        pairs, similarities = zip(*found, strict=True)
        return np.concatenate(pairs), np.concatenate(similarities)

    def _one_word_apart(self, among: Indices) -> Iterator[tuple[Indices, NDArray[np.float64]]]:
        for shared in range(LEAST_SHARED_WORDS, MOST_WORDS_FOR_DELETION):
            exact, longer = (among[self.length[among] == shared + extra] for extra in (0, 1))
            factors, hashes = FACTORS[:shared], self.first_words[longer, : shared + 1]
            keys = [self.first_words[exact, :shared] @ factors]
            keys += [np.delete(hashes, at, axis=1) @ factors for at in range(shared + 1)]
            owners = np.concatenate([exact, np.tile(longer, shared + 1)])
            pairs = _sharing_a_key(owners, np.concatenate(keys))
            yield pairs, np.ones(len(pairs))

    def _overlapping(self, among: Indices) -> Iterator[tuple[Indices, NDArray[np.float64]]]:
        among = among[self.length[among] >= LEAST_WORDS_FOR_MINHASH]
        for band in np.split(self.minhashes, BANDS, axis=1):
            candidates = _sharing_a_key(among, band[among] @ FACTORS[:HASHES_A_BAND])
            for pairs in np.array_split(candidates, len(candidates) // PAIRS_AT_ONCE + 1):
                first, second = self.minhashes[pairs.T]
                similarity = (first == second).mean(axis=1)
                alike = similarity >= LEAST_SIMILARITY
                yield pairs[alike], similarity[alike]


def _sketch(
    texts: Sequence[str],
) -> tuple[Hashes, Indices, NDArray[np.uint32], NDArray[np.uint16]]:
    # A text with no word, such as a lone link, stands for itself.
    split = [words(_undecorated(text)) or [text.strip().casefold()] for text in texts]
    length = np.array([len(its) for its in split])
    starts = np.cumsum(length) - length
    hashes = pd.util.hash_array(np.fromiter(chain.from_iterable(split), dtype=object))
    owner = np.repeat(np.arange(len(texts)), length)
    place = np.arange(len(hashes)) - starts[owner]

    early = place < MOST_WORDS_FOR_DELETION
    first_words = np.zeros((len(texts), MOST_WORDS_FOR_DELETION), dtype=np.uint32)
    first_words[owner[early], place[early]] = hashes[early]
    whole = np.add.reduceat(pd.util.hash_array(hashes + place.astype(np.uint64)), starts)
    word_pairs = pd.util.hash_array(hashes + np.roll(hashes, 1) * (place > 0) * FACTORS[0])
    least = np.stack([np.minimum.reduceat(word_pairs * factor, starts) for factor in FACTORS], 1)
    return whole, length, first_words, (least >> 16).astype(np.uint16)


def _undecorated(text: str) -> str:
    text = html.unescape(text)
    # Most texts have no decoration, and this is far quicker than the search.
    return DECORATION.sub(" ", text) if "@" in text or "/" in text or "www." in text else text


def _sharing_a_key(owners: Indices, keys: Hashes) -> Indices:
    """Each owner, paired with the previous one that has the same key."""
    order = np.argsort(keys, kind="stable")
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    return np.stack([owners[order[same]], owners[order[same + 1]]], axis=1)


def words(text: str) -> list[str]:
    """A text's words, without case or punctuation.

    An emoji counts as a word, and so does each character of a script that has no spaces.
    """
    plain = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("\u2019", "")
    return list((ASCII_WORD if plain.isascii() else WORD).findall(plain))

"""Rules that need no writer: lists of the words and phrases that predict a label."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import regex
from sklearn.feature_extraction.text import CountVectorizer

from unstick.objectives import Flags, Floats
from unstick.task import normalise

# Scripts that are written without spaces are read a character at a time.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
TOKEN = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\W{UNSPACED}]+|[^\w\s]+")
QUOTED = regex.compile(r'"([^"]+)"')
LONGEST_PHRASE, MOST_CHARACTERS, CHARACTERS_READ = 3, 40, 4000
FEWEST_TERMS, MOST_TERMS = 2, 30
LEAST_Z = 1.6
# Keeps a term that two or three texts have from outranking one that many have.
PRIOR_VARIANCE = 0.25
SHUFFLES = 5


def terms(text: str) -> set[str]:
    """Its words and short phrases, as they are written but in lower case."""
    text = normalise(text[:CHARACTERS_READ])
    spans = [token.span() for token in TOKEN.finditer(text)]
    found = (
        text[start:end]
        for at, (start, _) in enumerate(spans)
        for _, end in spans[at : at + LONGEST_PHRASE]
    )
    return {term for term in found if len(term) <= MOST_CHARACTERS and not {*term} & {*'"{}'}}


def is_about(rule: str, texts: Sequence[str]) -> Flags:
    """Whether each text has a term that the rule quotes."""
    quoted = set(map(normalise, QUOTED.findall(rule)))
    return np.array([bool(quoted and quoted & terms(text)) for text in texts])


def mined_rules(
    texts: Sequence[str], gold: Flags, believed: Floats, words: Sequence[str]
) -> list[str]:
    """At most a rule for each label, the most promising first.

    `believed` holds the Model's calibrated probabilities, or NaN where it was not asked. A term
    ranks by how much oftener its texts have the label than the Model and the label's rate suggest.
    So terms that predict errors come first, and plain ones follow to show the Model the pattern.
    """
    each, rates = list(map(terms, texts)), gold.mean(axis=0)
    if not any(each):
        return []
    counter = CountVectorizer(analyzer=list, binary=True)
    has = counter.fit_transform(each).tocsc()
    names = counter.get_feature_names_out()
    # A phrase needs three texts and a word two. Of equal terms, the shortest comes first.
    common = np.flatnonzero(has.getnnz(axis=0) >= [2 + (" " in name) for name in names])
    common = common[np.argsort([len(name) for name in names[common]], kind="stable")]
    has, names = has[:, common], names[common]
    expected = (np.where(np.isnan(believed), rates, believed) + rates) / 2
    missed = np.nansum(gold * (1 - believed), axis=0)
    rules = []
    for label in np.argsort(-missed, kind="stable") if len(names) else ():
        if len(found := _beyond_chance(has, gold[:, label], expected[:, label])) >= FEWEST_TERMS:
            quoted = ", ".join(f'"{term}"' for term in names[found])
            rules.append(f"Texts with {quoted} are usually {words[label]}.")
    return rules


def _beyond_chance(has: Any, gold: Flags, expected: Floats) -> list[int]:
    """The best terms, for as long as shuffled texts give at most half as many that are as good."""
    ranked, rng = list(_ranked(has, gold, expected)), np.random.default_rng(0)
    orders = (rng.permutation(len(gold)) for _ in range(SHUFFLES if ranked else 0))
    by_chance = np.array([z for at in orders for _, z in _ranked(has, gold[at], expected[at])])
    sound = [n for n, (_, z) in enumerate(ranked, 1) if (by_chance >= z).sum() / SHUFFLES <= n / 2]
    return [term for term, _ in ranked[: max(sound, default=0)]]


def _ranked(has: Any, gold: Flags, expected: Floats) -> Iterator[tuple[int, float]]:
    """Terms and their score tests. A text that one term explains does not count for the next."""
    residuals = gold - expected
    is_usual = has.T @ gold.astype(float) / has.getnnz(axis=0) >= (1 + gold.mean()) / 2
    error = np.sqrt(has.T @ (expected * (1 - expected)) + PRIOR_VARIANCE)
    for _ in range(MOST_TERMS):
        z = is_usual * (has.T @ residuals) / error
        if z[best := int(z.argmax())] < LEAST_Z:
            return
        yield best, float(z[best])
        residuals[has[:, best].indices] = 0

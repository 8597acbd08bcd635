"""A probability for each answer word, from log-probabilities or from a stated confidence.

Either way the word that the model wrote is the most probable, and a surer answer has a higher
probability than a less sure one, so that a threshold can be fitted.
"""

import codecs
import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import regex

from unstick.models.base import Answers
from unstick.models.remote.parser import ParsedAnswer, after_reasoning, comparable, plain

MARGIN = 0.05
SUREST_STATED = 0.999
LEAST_MASS = 1e-15
MARKUP = " \t\r\n*`\"'“([{#"
# A byte-level vocabulary writes each byte that does not print as a letter from U+0100 on.
_PRINTING = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_OF = {chr(byte): byte for byte in _PRINTING} | {
    chr(0x100 + place): byte for place, byte in enumerate(sorted(set(range(256)) - set(_PRINTING)))
}


class Token(NamedTuple):
    """A generated token, with its log-probability and its alternatives."""

    spelling: bytes
    logprob: float
    #: The likeliest tokens at this place. The written one is usually among them.
    top: Sequence[tuple[bytes, float]] = ()


def from_confidence(parsed: ParsedAnswer, answers: Answers) -> tuple[float, ...]:
    """Probabilities from a stated confidence, or from the answer alone."""
    count = len(answers.words)
    sides = 2 if answers.several else max(count, 2)
    chance = 1 / sides
    stated = (1 + chance) / 2 if parsed.confidence is None else parsed.confidence
    named = min(_above(chance, stated), SUREST_STATED) if count > 1 else 1.0
    rest = (1 - named) / (sides - 1)
    return tuple(named if position in parsed.named else rest for position in range(count))


def from_tokens(
    parsed: ParsedAnswer, answers: Answers, reply: str, tokens: Sequence[Token]
) -> tuple[float, ...] | None:
    """Probabilities from log-probabilities, or None if the tokens do not spell the reply."""
    tokens = as_written(tokens, reply)
    if not tokens:
        return None
    pieces, answer = _pieces(tokens), comparable(after_reasoning(reply))
    # The tokens may begin with reasoning that the server left out of the reply.
    offset = "".join(pieces).rfind(answer.strip())
    offset -= len(answer) - len(answer.lstrip())
    ends = list(accumulate(map(len, pieces)))
    first = bisect_right(ends, offset + parsed.span[0])
    last = bisect_right(ends, offset + parsed.span[1] - 1)
    # Where the model opened its markdown or a character, it could have begun another word.
    opening = first
    while opening and not pieces[opening - 1].strip(MARKUP):
        opening -= 1

    (written,) = parsed.named
    words = [plain(word) for word in answers.words]
    if any(word != words[written] and word.startswith(words[written]) for word in words):
        last += 1  # Only the next token tells "hate" from "hate speech".
    masses = _walk(tokens[opening : last + 1], words, written)

    missing = masses.count(0.0)
    masses = [max(mass or _unlisted(tokens[first]) / missing, LEAST_MASS) for mass in masses]
    rival = max(masses[:written] + masses[written + 1 :], default=LEAST_MASS)
    masses[written] = rival * _above(1, masses[written] / rival)
    return tuple(mass / sum(masses) for mass in masses)


def as_written(tokens: Sequence[Token], reply: str) -> Sequence[Token]:
    """The tokens spelled as in the reply, or none if they do not spell it.

    Some servers send a vocabulary's own entries, such as "Ġtoxic" and "▁toxic".
    """
    spellings = b"".join(spelling for token in tokens for spelling, _ in token.top)
    ways = [_from_sentencepiece, _from_byte_level]
    for respell in reversed(ways) if "Ġ".encode() in spellings else ways:
        respelled = [
            Token(respell(token.spelling), token.logprob, [(respell(s), p) for s, p in token.top])
            for token in tokens
        ]
        if comparable(after_reasoning(reply)).strip() in "".join(_pieces(respelled)):
            return respelled
    return []


def _from_sentencepiece(spelling: bytes) -> bytes:
    byte = regex.fullmatch(rb"<0x([0-9A-F]{2})>", spelling)
    return bytes([int(byte[1], 16)]) if byte else spelling.replace("▁".encode(), b" ")


def _from_byte_level(spelling: bytes) -> bytes:
    letters = spelling.decode(errors="replace")
    return bytes(map(BYTE_OF.__getitem__, letters)) if BYTE_OF.keys() >= set(letters) else spelling


def _pieces(tokens: Sequence[Token]) -> list[str]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return [comparable(decoder.decode(token.spelling)) for token in tokens]


def _walk(tokens: Sequence[Token], words: list[str], written: int) -> list[float]:
    """Follow the written tokens, and give each turning not taken to the words that it leads to."""
    masses = [0.0] * len(words)
    so_far, path = b"", 1.0
    for token in tokens:
        for spelling, logprob in token.top:
            if spelling != token.spelling:
                # Some servers spell the end of a reply as an empty token.
                reached = _leads_to(so_far + (spelling or b"\n"), words)
                for position in reached:
                    masses[position] += path * _probability(logprob) / len(reached)
        so_far += token.spelling
        path *= _probability(token.logprob)
    masses[written] += max(path, LEAST_MASS)
    return masses


def _leads_to(spelling: bytes, words: list[str]) -> list[int]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = comparable(decoder.decode(spelling)).lstrip(MARKUP)
    unfinished = decoder.getstate()[0]
    start = regex.sub(r"(?<=\w)-", " ", text).encode() + unfinished
    if not start:
        return []
    if begun := [
        position for position, word in enumerate(words) if word.encode().startswith(start)
    ]:
        return begun
    whole = [word for word in words if regex.match(rf"{regex.escape(word)}\W", text)]
    return [words.index(max(whole, key=len))] if whole else []


def _unlisted(token: Token) -> float:
    """The most that can be left for tokens that are not among the likeliest."""
    others = [
        _probability(logprob) for spelling, logprob in token.top if spelling != token.spelling
    ]
    return min([1 - _probability(token.logprob) - sum(others), *others])


def _probability(logprob: float) -> float:
    return math.exp(min(logprob, 0.0))


def _above(floor: float, value: float) -> float:
    """Leave alone a value that is clear of the floor; fit the others, in order, just above it."""
    knee = floor + MARGIN
    return value if value >= knee else floor + MARGIN * (value + MARGIN) / (knee + MARGIN)

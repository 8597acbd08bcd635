"""Splitting a text into words, to compare it with other texts."""

import unicodedata

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = regex.compile(
    rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]][[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]*"
    rf"|[{UNSPACED}]\p{{M}}*|\p{{So}}",
    regex.V1,
)
# Finds the same words in ASCII, several times faster.
ASCII_WORD = regex.compile(r"[a-z0-9]+")


def words(text: str) -> list[str]:
    """Without case or punctuation. An emoji counts as a word, and so does each character of a
    script that has no spaces."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("\u2019", "")
    return list((ASCII_WORD if plain.isascii() else WORD).findall(plain))

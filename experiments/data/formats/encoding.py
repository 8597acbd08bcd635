"""The encoding of a text file, as chardet finds it."""

import re

import chardet

UTF8 = "utf-8"
SAMPLED_BYTES = 1 << 25
PLAIN_LINES = re.compile(rb"([\x01-\x7f]*\n)?")


def detect_encoding(sample: bytes) -> str:
    # chardet weighs only the start of what it gets, and lines of plain ASCII tell it nothing.
    sample = sample[PLAIN_LINES.match(sample).end() :]  # type: ignore[union-attr]
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, max_bytes=SAMPLED_BYTES, encoding_era=era)["encoding"] or UTF8
    if found.lower().startswith("utf"):
        return found
    # A code page would garble the lines that are UTF-8. By chance, hardly one in twenty is.
    lines = [line.decode(errors="replace") for line in sample.splitlines() if not line.isascii()]
    return found if sum("\ufffd" in line for line in lines) > 0.95 * len(lines) else UTF8

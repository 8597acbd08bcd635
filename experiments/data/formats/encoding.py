"""The encoding of a text file."""

import re
from pathlib import Path

import chardet

UTF8 = "utf-8"
SAMPLED_BYTES = 1 << 25
PLAIN_LINES = re.compile(rb"([\x01-\x7f]*\n)?")


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(SAMPLED_BYTES)
    # chardet weighs only the start of what it gets, and lines of plain ASCII tell it nothing.
    sample = sample[PLAIN_LINES.match(sample).end() :]  # type: ignore[union-attr]
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, max_bytes=SAMPLED_BYTES, encoding_era=era)["encoding"]
    # What follows a start of plain ASCII is then either UTF-8, or refused.
    return UTF8 if found in (None, "ascii") else found

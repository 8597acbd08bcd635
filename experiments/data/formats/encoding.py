"""The encoding of a text file."""

from pathlib import Path

import chardet

UTF8 = "utf-8"
SAMPLED_BYTES = 1 << 25


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        found = chardet.detect(
            file.read(SAMPLED_BYTES),
            max_bytes=SAMPLED_BYTES,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
        )["encoding"]
    # What follows a start of plain ASCII is then either UTF-8, or refused.
    return UTF8 if found in (None, "ascii") else found

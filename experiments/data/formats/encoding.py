"""The encoding of a text file."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

import chardet

UTF8 = "utf-8-sig"
SAMPLED_BYTES = 1 << 16
SAMPLED_LINES = 1000


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(SAMPLED_BYTES)
        # Only lines beyond ASCII say anything, and the first may come late. UTF-16 and UTF-32,
        # which have zero bytes throughout, cannot be cut into lines before they are decoded.
        wide = sample.startswith((b"\xff\xfe", b"\xfe\xff")) or sample.count(0) > len(sample) / 4
        if not wide:
            file.seek(0)
            sample = b"".join(islice((line for line in file if not line.isascii()), SAMPLED_LINES))
            with suppress(UnicodeError):
                sample.decode(UTF8)
                return UTF8
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )
    # A few accents fit many code pages, so the commonest one counts double.
    best = max(guesses, key=lambda g: g["confidence"] * (1 + (g["encoding"] == "Windows-1252")))
    return best["encoding"] or UTF8

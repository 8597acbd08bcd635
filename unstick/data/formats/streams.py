"""Opening a file, compressed or not, as bytes or as lines of text in its detected encoding."""

import codecs
import gzip
import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import takewhile
from pathlib import Path
from typing import Any

import chardet

GZIP = ".gz"
UTF8 = "utf-8"
SAMPLED_BYTES = 1 << 25
PLAIN_LINES = re.compile(rb"([\x01-\x7f]*\n)?")


def uncompressed(path: Path) -> Path:
    """The path without `.gz`, so that its suffix names the format."""
    return path.with_suffix("") if path.suffix.lower() == GZIP else path


def open_bytes(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == GZIP else path.open("rb")


class TextFile:
    """A text file that is decoded strictly, in the given encoding or else the detected one."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.suffix = path, uncompressed(path).suffix.lower()
        self.notes: list[str] = []
        if encoding is None:
            with open_bytes(path) as file:
                encoding = detect_encoding(file.read(SAMPLED_BYTES))
            if not encoding.lower().startswith("utf"):
                self.notes.append(
                    f"{path.name} was read as {encoding}. If its letters look wrong, name the "
                    "right one with --encoding, or save it as UTF-8."
                )
        try:
            self.encoding = codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None

    def lines(self, newline: str | None = None) -> Iterator[str]:
        """The lines from the start. A decoding error names the line that it is in."""
        try:
            yield from self._decoded(newline, "strict")
        except UnicodeDecodeError:
            pairs = zip(self._decoded(None, "replace"), self._decoded(None, "ignore"), strict=False)
            line = 1 + sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            raise ValueError(
                f"line {line:,} of {self.path.name} is not {self.encoding.removesuffix('-sig')}. "
                "Correct it or, if the whole file has another encoding, name that with --encoding."
            ) from None

    def _decoded(self, newline: str | None, errors: str) -> Iterator[str]:
        # This codec also drops a byte-order mark.
        codec = "utf-8-sig" if self.encoding == UTF8 else self.encoding
        with TextIOWrapper(open_bytes(self.path), codec, errors, newline) as file:
            yield from file


def detect_encoding(sample: bytes) -> str:
    """The encoding of a file that starts with these bytes, as chardet finds it."""
    # chardet weighs only the start of what it gets, and lines of plain ASCII tell it nothing.
    sample = sample[PLAIN_LINES.match(sample).end() :]  # type: ignore[union-attr]
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, max_bytes=SAMPLED_BYTES, encoding_era=era)["encoding"] or UTF8
    if found.lower().startswith("utf"):
        return found
    # A code page would garble the lines that are UTF-8. By chance, hardly one in twenty is.
    lines = [line.decode(errors="replace") for line in sample.splitlines() if not line.isascii()]
    return found if sum("\ufffd" in line for line in lines) > 0.95 * len(lines) else UTF8

"""Finding the secrets in a connection's settings, and keeping them out of all that is stored."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from unstick.errors import UnstickError

SECRET_NAME = re.compile(r"key|token(?!s)|secret|sig|auth|pass|code|credential|header", re.I)
SECRET_VARIABLE = re.compile(r"(_KEY|_SECRET|PASSWORD)$|_TOKEN(_BEDROCK)?$")
# A server may echo only part of a key, so any fragment of this length counts as the key.
TELLING_LENGTH = 12
# Hiding anything shorter would shred ordinary text.
SHORTEST_SECRET = 4


@dataclass(frozen=True)
class Address:
    """A server's URL, with the parts that may hold credentials set apart."""

    public: str
    login: str = field(default="", repr=False)
    query: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            parts = urlsplit(url.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        # An "@" after the host is the end of a password that holds a bare "/", "?" or "#".
        if not valid or re.search(r"[^/]@", parts.path) or "@" in parts.fragment:
            # The URL is not quoted: there is no telling which part of it is secret.
            raise UnstickError(
                "The API base must be a URL such as http://localhost:8000/v1, "
                "with any special characters in a password percent-encoded."
            )
        login, _, host = parts.netloc.rpartition("@")
        return cls(f"{parts.scheme}://{host}{parts.path.rstrip('/')}", unquote(login), parts.query)

    @property
    def basic(self) -> str:
        """The login, as HTTP basic authentication sends it."""
        user, _, password = self.login.partition(":")
        return b64encode(f"{user}:{password}".encode()).decode() if self.login else ""

    @property
    def settings(self) -> dict[str, str]:
        """The part of the query that may change an answer, such as an API version."""
        return {name: value for name, value in parse_qsl(self.query) if not is_secret(name)}

    def secrets(self) -> Iterator[str]:
        yield from (self.basic, *self.login.split(":", 1))
        for pair in self.query.split("&"):
            name, value = pair.split("=", 1) if "=" in pair else ("key", pair)
            if is_secret(name) or len(value) >= TELLING_LENGTH:
                yield from (value, unquote(value))


def is_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name))


def secrets_in(settings: Mapping[str, Any], secret: bool = False) -> Iterator[str]:
    """The values, at any depth, under names that suggest a credential."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from secrets_in(value, secret or is_secret(name))
        elif isinstance(value, str) and (secret or is_secret(name)):
            yield value.removeprefix("Bearer ")


class Scrubber:
    """Hides the given secrets, and every key in the environment, in a text."""

    def __init__(self, secrets: Iterable[str]) -> None:
        keys = [
            value
            for name, value in os.environ.items()
            if SECRET_VARIABLE.search(name) and len(value) >= TELLING_LENGTH
        ]
        self._fragments = {
            form[start : start + TELLING_LENGTH]
            for secret in (*secrets, *keys)
            if len(secret) >= SHORTEST_SECRET
            for form in (secret, quote(secret, safe=""))
            for start in range(max(1, len(form) - TELLING_LENGTH + 1))
        }

    def __call__(self, text: str) -> str:
        found = [fragment for fragment in self._fragments if fragment in text]
        if not found:
            return text
        letters = list(text)
        for fragment in found:
            for match in re.finditer(f"(?={re.escape(fragment)})", text):
                letters[match.start() : match.start() + len(fragment)] = "\0" * len(fragment)
        return re.sub("\0+", "[hidden]", "".join(letters))

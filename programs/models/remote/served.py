"""Which model really answers to a name. Providers move a name to a new model without notice."""

import json
import threading
from datetime import UTC, datetime
from functools import cached_property

from unstick.programs.errors import UnstickError
from unstick.programs.models.cache import Cache


class Served:
    """The ids that a server has reported for one name, kept beside its cached answers."""

    def __init__(self, name: str, cache: Cache, key: bytes) -> None:
        self.expected: str | None = None
        self._name, self._cache, self._key = name, cache, key
        self._lock = threading.Lock()
        self._confirmed: str | None = None

    @property
    def current(self) -> dict[str, str]:
        """The id that this run's answers come from, and the last day that it answered."""
        return next((seen for seen in reversed(self._seen) if seen["model"] == self._id), {})

    @property
    def shelf(self) -> str:
        """Keeps each id's answers apart in the cache.

        The first id has no mark, because its first keys are made before the server has spoken.
        """
        return self._id if self._seen and self._id != self._seen[0]["model"] else ""

    def check(self, reported: str) -> None:
        """Record the id on a reply, and stop if it is not the one that this run relies on."""
        with self._lock:
            if reported == self._confirmed == self._id:
                return
            seen = self._load()
            self._seen = self._seen or seen[:1]
            relied_on = self._id or reported
            entry = {"model": reported, "date": datetime.now(UTC).date().isoformat()}
            seen = [*seen, entry] if seen[-1:] != [entry] else seen
            self._cache.put({self._key: json.dumps(seen).encode()})
            if reported == relied_on:
                self._seen, self._confirmed = seen, reported
                return
            self._seen = self._seen or seen
        if self.expected:
            raise UnstickError(f"{self._name} is now {reported!r}, not {relied_on!r} as expected.")
        raise UnstickError(
            f"{self._name} is now {reported!r}, but its earlier answers came from {relied_on!r}. "
            "Run again to start afresh with the new model, or name a fixed version."
        )

    @property
    def _id(self) -> str:
        return self.expected or (self._seen[-1]["model"] if self._seen else "")

    @cached_property
    def _seen(self) -> list[dict[str, str]]:
        return self._load()

    def _load(self) -> list[dict[str, str]]:
        return list(json.loads(self._cache.get([self._key]).get(self._key, b"[]")))

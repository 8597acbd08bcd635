"""Which model really answers to a name. A name can move to another model without notice."""

import logging
from datetime import UTC, datetime
from statistics import median

from pydantic import BaseModel, TypeAdapter

from unstick.programs.errors import UnstickError
from unstick.programs.models.cache import Cache

# The log-probabilities of the likeliest first tokens of the probe's reply.
Fingerprint = dict[str, float]
LEAST_TOKENS = 5
# In nats. Batching and quantization move the median by far less, and other weights by more.
OTHER_WEIGHTS = 0.75
SAME_WEIGHTS = 0.02

log = logging.getLogger(__name__)


class Version(BaseModel):
    """One model that has answered to the name."""

    model: str
    date: str = ""
    fingerprint: Fingerprint = {}
    #: Keeps its answers apart from the other versions' in the cache.
    namespace: str | None = None


HISTORY = TypeAdapter(list[Version])


class Served:
    """The versions that a server has given for one name, kept beside its cached answers."""

    def __init__(self, name: str, cache: Cache, key: bytes) -> None:
        #: The only model id that is accepted, if there is one.
        self.expected: str | None = None
        self._name, self._cache, self._key = name, cache, key
        self._identified: Version | None = None

    @property
    def current(self) -> Version:
        """The version that this run uses. Until the server has spoken, the last that was seen."""
        if self._identified:
            return self._identified
        seen = [version for version in self._history() if self.expected in (None, version.model)]
        return seen[-1] if seen else Version(model="", namespace=self.expected or "")

    def identify(self, model: str, fingerprint: Fingerprint) -> None:
        """Take the version that a fresh reply to the probe shows."""
        history, earlier = self._history(), self.current
        namesakes = [version for version in history if version.model == model]
        alike = [
            v for v in namesakes if (distance(v.fingerprint, fingerprint) or 0) < OTHER_WEIGHTS
        ]
        unused = f"{model} {len(history)}" if history else ""
        version = alike[-1] if alike else Version(model=model, namespace=unused)
        moved = earlier.date and version.namespace != earlier.namespace
        now = f"{self._name} is now {model!r}" + (" with other weights" * (model == earlier.model))
        if self.expected and (model != self.expected or moved):
            raise UnstickError(f"{now}, not {self.expected!r} as expected.")
        if moved:
            log.warning("%s, so the answers cached for %r are not used.", now, earlier.model)
        version.date = datetime.now(UTC).date().isoformat()
        version.fingerprint = version.fingerprint or fingerprint
        others = [other for other in history if other.namespace != version.namespace]
        self._cache.put({self._key: HISTORY.dump_json([*others, version])})
        self._identified = version

    def check(self, model: str) -> None:
        """Stop if a reply comes from another model than the probe's did."""
        if model and model != self.current.model:
            raise UnstickError(
                f"{self._name} is now {model!r}, but its earlier answers came from "
                f"{self.current.model!r}. Run again to start afresh with the new model, or name "
                "a fixed version."
            )

    def _history(self) -> list[Version]:
        history = HISTORY.validate_json(self._cache.get([self._key]).get(self._key, b"[]"))
        for version in history:
            # Release 0.1.0 stored none, and used these.
            if version.namespace is None:
                version.namespace = "" if version.model == history[0].model else version.model
        return history


def distance(first: Fingerprint, second: Fingerprint) -> float | None:
    """The median gap between two fingerprints, or None if they are too short to tell."""
    if min(len(first), len(second)) < LEAST_TOKENS:
        return None
    likeliest = sorted(first, key=first.__getitem__, reverse=True)[: len(second) // 2 + 1]
    return median(abs(first[token] - second.get(token, -99)) for token in likeliest)

"""DSPy's HTTP client, with what it lacks for one's own server."""

import json
from typing import Any

from dspy._vendor.lm15.transports import StdlibTransport, TransportResponse

from unstick.programs.models.remote.credentials import Address

# Fanout limits the requests. A connection whose reply is overdue must not hold up the next.
CONNECTIONS = 100_000


class Transport(StdlibTransport):  # type: ignore[misc]
    """Sends an address's login and query, and keeps the cause in any form of error body."""

    def __init__(self, address: Address | None, timeout: float) -> None:
        super().__init__(max_connections=CONNECTIONS, read_timeout=timeout, write_timeout=timeout)
        self._address = address or Address("")

    def stream(self, request: Any) -> Any:
        if self._address.query:
            request.url += ("&" if "?" in request.url else "?") + self._address.query
        if self._address.login:
            others = [pair for pair in request.headers if pair[0].lower() != "authorization"]
            request.headers = [*others, ("Authorization", f"Basic {self._address.basic}")]
        response = super().stream(request)
        if response.status < 400:
            return response
        return TransportResponse(
            status=response.status,
            reason=response.reason,
            headers=response.headers,
            http_version=response.http_version,
            chunks=iter([_as_error(response.read())]),
            release=lambda consumed: None,
        )


def _as_error(body: bytes) -> bytes:
    """DSPy reads only "error" from a JSON body, and `transformers serve` writes "detail"."""
    try:
        fields = json.loads(body)
    except ValueError:
        return body
    if not isinstance(fields, dict):
        fields = {"message": fields}
    if "error" in fields:
        return body
    message = fields.get("detail") or fields.get("message") or fields
    return json.dumps({"error": {"message": str(message)}}).encode()

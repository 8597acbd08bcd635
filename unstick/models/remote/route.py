"""From a model's name, or a user's own `dspy.LM`, to the way that it is reached."""

import hashlib
import json
import os
import uuid
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import dspy
from dspy._vendor.lm15.registry import lookup
from dspy._vendor.lm15.router import LITELLM_PROVIDER_PREFIXES
from dspy._vendor.lm15.transports import StdlibTransport, TransportResponse
from dspy.clients.backend_selection import select_backend
from dspy.clients.engines import LM15Engine
from dspy.clients.model_metadata import model_info
from dspy.clients.requests import generation_options
from dspy.lm15 import RouterConfig, registered_providers

from unstick.errors import UnstickError
from unstick.models.remote.credentials import Address, Scrubber, is_secret, secrets_in

KEY_VARIABLE = "UNSTICK_API_KEY"
NO_KEY = "-"
TIMEOUT = 300.0
# Fanout limits the requests. A connection whose reply is overdue must not hold up the next.
CONNECTIONS = 100_000


@dataclass(frozen=True)
class Route:
    """The `dspy.LM` that reaches a model, with its metadata and a scrubber of its secrets."""

    lm: Any = field(repr=False)
    api_base: str | None
    #: What DSPy knows of the model. Empty for one's own server, whatever the model is called there.
    metadata: dict[str, Any]
    #: A digest of the other settings that could change an answer.
    settings: str
    scrub: Scrubber

    @property
    def window(self) -> int | None:
        return self.metadata.get("max_input_tokens")


def route_to(model: Any, api_base: str | None) -> Route:
    """The Route to a model's name, at `api_base` if there is one, or to a `dspy.LM`."""
    # DSPy and LiteLLM then use their bundled lists of models, rather than download one.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")
    return _by_name(model, api_base) if isinstance(model, str) else _from_lm(model)


def _by_name(name: str, api_base: str | None) -> Route:
    provider, _, model = name.partition("/")
    if not (provider and model):
        raise UnstickError(f"Name a model as provider/name, such as openai/gpt-4o-mini: {name!r}.")
    if provider not in LITELLM_PROVIDER_PREFIXES and lookup(provider):
        name = f"{provider}:{model}"  # DSPy knows its newer providers only in this spelling.
    # An explicit key, even a dummy, keeps DSPy from sending the provider's key to another server.
    own = {"api_base": api_base, "api_key": os.getenv(KEY_VARIABLE) or NO_KEY} if api_base else {}
    lm = dspy.LM(name, model_type="chat", **own)
    selection = select_backend(lm)
    if api_base and (not selection.native or selection.resolution.credential_policy == "oauth"):
        raise UnstickError(
            f"The provider {provider!r} cannot be given an API base. "
            f"For an OpenAI-compatible server, name the model openai/{model}."
        )
    if not selection.native:
        _require_litellm(provider)
        return _from_lm(lm.copy(timeout=TIMEOUT))

    route, clients = _from_lm(lm), selection.clients
    address, target = _address(clients), selection.resolution.provider
    if address and target.startswith("azure") and "/openai/deployments/" in address.public:
        resource, _, deployment = address.public.partition("/openai/deployments/")
        raise UnstickError(
            f"Azure is reached through its v1 API. Give the address as {resource}, with no "
            f"api-version, and name the model azure/{deployment.partition('/')[0]}."
        )
    # DSPy gives OpenAI's reasoning models, which take no other, the newer name for the limit.
    takes_max_tokens = "max_tokens" in dspy.LM(f"openai/{model}").kwargs
    if target == "openai-chat" and route.metadata.get("mode") == "responses":
        target = "openai"
    elif target == "openai-chat" and api_base and takes_max_tokens:
        # This dialect limits a reply with max_tokens. Ollama ignores OpenAI's newer name for it.
        target = "vllm"
    config = RouterConfig(
        api_keys={target: clients["api_key"]} if "api_key" in clients else None,
        base_urls={target: address.public} if address else None,
        providers=tuple(known.definition for known in registered_providers()),
        transport=Transport(address),
    )
    engine = LM15Engine(config, model_type="auto")
    lm = dspy.LM(f"{target}:{model}", engine=engine, cache=False, num_retries=0)
    return replace(route, lm=lm)


def _from_lm(lm: Any) -> Route:
    settings = {key: value for key, value in generation_options(lm).items() if not is_secret(key)}
    secrets = list(secrets_in(lm.kwargs))
    address, metadata = None, {}
    if isinstance(lm.engine, str):
        selection = select_backend(lm)
        address = _address(selection.clients)
        metadata = _metadata(lm.model, selection.resolution, elsewhere=address is not None)
    else:
        # An engine that cannot describe itself may differ from any other of its name.
        describe = getattr(lm.engine, "dump_state", uuid.uuid4)
        settings["engine"] = [type(lm.engine).__qualname__, describe()]
    if address:
        settings |= address.settings
        secrets += address.secrets()
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
    return Route(
        lm=lm.copy(cache=False, num_retries=0),
        api_base=address.public if address else None,
        metadata=metadata,
        settings=digest.hexdigest()[:16],
        scrub=Scrubber(secrets),
    )


def _address(clients: dict[str, Any]) -> Address | None:
    url = clients.get("api_base") or clients.get("base_url")
    return Address.parse(url) if url else None


def _metadata(name: str, resolution: Any, elsewhere: bool) -> dict[str, Any]:
    provider, _, model = name.partition("/")
    if resolution:
        provider, model = resolution.provider, resolution.model
    # A cloud such as Azure gives each customer an address, and still charges its list price.
    if elsewhere and not getattr(lookup(provider), "hosted", False):
        return {}
    return dict(model_info(provider, model))


def _require_litellm(provider: str) -> None:
    installed = find_spec("litellm") is not None
    if not installed or provider not in import_module("litellm").provider_list:
        known = ", ".join(sorted(LITELLM_PROVIDER_PREFIXES))
        more = "" if installed else " `pip install 'dspy[litellm]'` adds many more."
        raise UnstickError(f"Unknown provider {provider!r}. Choose from: hf, {known}.{more}")


class Transport(StdlibTransport):  # type: ignore[misc]
    """DSPy's HTTP client, which here also sends an address's login and query.

    It keeps the cause from any form of error body.
    """

    def __init__(self, address: Address | None) -> None:
        super().__init__(max_connections=CONNECTIONS, read_timeout=TIMEOUT, write_timeout=TIMEOUT)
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

"""An OpenAI-compatible server on loopback, whose replies come from a Python function.

with ScriptedServer(lambda prompt: "toxic" if "idiot" in prompt else "normal") as server:
    model = RemoteModel("openai/scripted", api_base=server.url)
"""

import json
import math
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from unstick.models.remote.probe import PREFILL, PROBE


@dataclass
class Say:
    """A reply. `top` holds the probability of each token that it could have begun with."""

    text: str
    top: dict[str, float] = field(default_factory=dict)
    finish: str = "stop"
    delay: float = 0.0
    #: More fields of the message, such as `reasoning_content` or `refusal`.
    message: dict = field(default_factory=dict)
    logprobs: bool = True


@dataclass
class Fail:
    status: int
    message: str = "scripted fault"
    code: str | None = None
    retry_after: float | str | None = None
    #: The whole body, in place of OpenAI's form of an error.
    body: dict | None = None


class Drop:
    """Close the connection halfway through the reply."""


class Trickle:
    """Send the reply a byte at a time, for as long as the client waits."""


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: dict

    @property
    def prompt(self):
        return "\n".join(message["content"] for message in self.body["messages"])

    @property
    def is_probe(self):
        return self.prompt.startswith(PROBE)


class ScriptedServer:
    """Calls `script(prompt)` for each request, and replies as the result says.

    The script returns a text, a dict of probabilities by answer (the likeliest is written), a
    `Say`, `Fail`, `Drop` or `Trickle`. It never sees the Model's probe. `before(request)` sees
    every request first, and its result is the reply unless it is None.
    """

    def __init__(
        self, script, *, logprobs=True, delay=0.0, model="scripted-1", before=None, port=0
    ):
        self.script, self.before = script, before or (lambda request: None)
        self.logprobs, self.delay, self.model = logprobs, delay, model
        #: It reads no more tokens of a prompt than this, and says so only in its count.
        self.window = math.inf
        #: Whether it continues a last message of the assistant's, or begins a new turn.
        self.continues = False
        #: Without the second request of a first probe, which tries a prefill.
        self.requests = []
        self.most_at_once = 0
        self._at_once = 0
        self._connections = []
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._http = _Server(("127.0.0.1", port), _Handler)
        self._http.scripted = self
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"

    @property
    def prompts(self):
        """The prompts of all requests but probes."""
        return [request.prompt for request in self.requests if not request.is_probe]

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        """Die as a killed process does, open connections included. A script may call this."""
        self._http.shutdown()
        self._http.server_close()
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._stopped.set()

    def _reply_to(self, request):
        with self._lock:
            if {"role": "assistant", "content": PREFILL} not in request.body.get("messages", []):
                self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            reply = self.before(request)
            if reply is None:
                reply = "cold" if request.is_probe else self.script(request.prompt)
            if isinstance(reply, dict):
                reply = Say(max(reply, key=reply.get), top=reply)
            reply = Say(reply) if isinstance(reply, str) else reply
            self._stopped.wait(self.delay + getattr(reply, "delay", 0))
            return reply
        finally:
            with self._lock:
                self._at_once -= 1

    def _completion(self, request, say):
        message = {"role": "assistant", "content": say.text, **say.message}
        choice = {"index": 0, "message": message, "finish_reason": say.finish}
        if self.logprobs and say.logprobs and request.body.get("logprobs"):
            top = [_token(token, p) for token, p in (say.top or {say.text: 0.9}).items()]
            written = _token(say.text, say.top.get(say.text, 0.9))
            choice["logprobs"] = {"content": [{**written, "top_logprobs": top}]}
        turns = [len(message["content"]) // 4 + 1 for message in request.body["messages"]]
        closing = 0 if self.continues else 4 * (len(turns) - 1)
        usage = {"prompt_tokens": min(sum(turns) + closing, self.window)}
        usage["completion_tokens"] = len(say.text) // 4 + 1
        return {"id": "1", "model": self.model, "choices": [choice], "usage": usage}


def _token(token, probability):
    return {"token": token, "logprob": math.log(probability) if probability else -9999.0}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.scripted._connections.append(self.connection)
        with suppress(ConnectionError):  # The client gave up, or the server was stopped.
            super().handle()

    def do_POST(self):
        scripted = self.server.scripted
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        reply = scripted._reply_to(request)
        if isinstance(reply, Fail):
            error = reply.body or {"error": {"message": reply.message, "code": reply.code}}
            self._send(reply.status, error, retry_after=reply.retry_after)
        elif isinstance(reply, Say):
            self._send(200, scripted._completion(request, reply))
        elif isinstance(reply, Trickle):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
            while not scripted._stopped.wait(0.02):
                self.wfile.write(b" ")
        else:
            self._send(200, scripted._completion(request, Say("")), whole=False)

    def _send(self, status, body, retry_after=None, whole=True):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(data if whole else data[: len(data) // 2])
        self.close_connection = not whole

    def log_message(self, *arguments):
        pass

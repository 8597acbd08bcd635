"""A real OpenAI-compatible server on loopback: `transformers serve` with a small chat model."""

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = f"openai/{REPOSITORY}"
LONGEST_START = 300


@contextmanager
def real_server(*flags):
    """Yield the API base of a server that answers to `MODEL`."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", REPOSITORY]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    command += flags or ["--dtype", "float32"]
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + LONGEST_START
            while not _listens(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"The server did not start:\n{log.read().decode()}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()
            try:
                server.wait(10)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0

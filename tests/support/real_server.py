"""Real OpenAI-compatible servers on loopback, each with a small chat model."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = f"openai/{REPOSITORY}"
LONGEST_START = 300
# Threads that wait on each other crawl when the test shares their cores.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def real_server(*flags):
    """`transformers serve`, which answers to `MODEL`. Each server's context gives its API base."""
    port = _spare_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", REPOSITORY]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    return _serving([*command, *(flags or ["--dtype", "float32"])], port, "/health")


def llama_server(gguf):
    """With one slot and no prompt cache, so that a prompt's scores are the same every time."""
    port = _spare_port()
    command = ["llama-server", "--model", gguf, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--parallel", "1", "--no-cache-prompt", "--ctx-size", "512", "--threads", "1"]
    return _serving(command, port, "/health", os.environ | ONE_THREAD)


@contextmanager
def ollama(gguf):
    """It answers to `openai/small`, and reads 512 tokens of a prompt."""
    port = _spare_port()
    with tempfile.TemporaryDirectory() as home:
        env = (
            os.environ
            | ONE_THREAD
            | {
                "HOME": home,
                "OLLAMA_HOST": f"127.0.0.1:{port}",
                "OLLAMA_NO_CLOUD": "1",
            }
        )
        chat = (
            "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging "
            "Face<|im_end|>\n<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n"
        )
        Path(home, "Modelfile").write_text(
            f'FROM {gguf}\nTEMPLATE """{chat}"""\nPARAMETER num_ctx 512\nPARAMETER num_thread 1\n'
        )
        with _serving(["ollama", "serve"], port, "/", env) as url:
            create = ["ollama", "create", "small"]
            subprocess.run(create, cwd=home, env=env, check=True, capture_output=True)
            yield url


def _spare_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


@contextmanager
def _serving(command, port, health, env=None):
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        try:
            deadline = time.monotonic() + LONGEST_START
            while not _is_ready(port, health):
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


def _is_ready(port, path):
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as client:
        client.request("GET", path)
        return client.getresponse().status == 200
    return False

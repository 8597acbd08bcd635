"""How near an API Model comes to the rate that its server allows. Fails below 80%."""

import multiprocessing
import os
import sys
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

from unstick.models.base import Answers
from unstick.models.remote.model import RemoteModel

CONCURRENCY = 64
DELAY = 0.2
REQUESTS = 3200
TARGET = 0.8


def serve(pipe: Connection) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
    from scripted_server import ScriptedServer

    # Twenty likely tokens, as a real server lists.
    top = {"toxic": 0.6, "normal": 0.3} | {f"other{rank}": 0.001 for rank in range(18)}
    with ScriptedServer(lambda prompt: top, delay=DELAY) as server:
        pipe.send(server.url)
        pipe.recv()


def measure(url: str) -> float:
    """Answers a second, with parsing and caching."""
    model = RemoteModel("openai/scripted", api_base=url, concurrency=CONCURRENCY)
    model.states_confidence(several=False)  # The probe is not part of the rate.
    prompts = [f"{'A definition. ' * 40}Text {n}. Toxic or normal?" for n in range(REQUESTS)]
    start = time.perf_counter()
    replies = model.score(prompts, Answers(("toxic", "normal")))
    return sum(reply.status == "ok" for reply in replies) / (time.perf_counter() - start)


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    # In its own process, so that the server does not take the client's interpreter lock.
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["UNSTICK_CACHE"] = cache
        rate = measure(ours.recv())
    ours.send("stop")
    possible = CONCURRENCY / DELAY
    print(f"{rate:.0f} answers a second, of {possible:.0f} possible: {rate / possible:.0%}")
    sys.exit(rate < TARGET * possible)


if __name__ == "__main__":
    main()

"""What runs inside a runner's own process. A peer's process never imports Unstick."""

import os
import time
from functools import cache
from pathlib import Path

from measuring import peak_megabytes


def unstick_turn(repository, answer_cache, case, rows):
    import unstick

    os.environ["UNSTICK_CACHE"] = answer_cache
    program = case.program(_model(repository))
    return _measured(lambda: unstick.annotate(rows[["text"]], program, quiet=True), program, rows)


def peer_turn(name, repository, prompts, answers):
    peer = _peer(name, repository)
    tokens = peer.tokens(prompts)
    return _measured(lambda: peer.shares(tokens, answers))


def _measured(label, program=None, rows=None):
    """The probabilities, the seconds, and the peak memory during this turn."""
    Path("/proc/self/clear_refs").write_text("5")
    began = time.perf_counter()
    shares = label()
    seconds, peak = time.perf_counter() - began, peak_megabytes()
    # `annotate` gives labels. The probabilities behind them are now in the answer cache.
    return program.score(rows).probabilities if program else shares, seconds, peak


@cache
def _model(repository):
    from unstick.models.local.model import LocalModel

    return LocalModel(f"hf/{repository}")


@cache
def _peer(name, repository):
    from peers import PEERS

    return PEERS[name](repository)

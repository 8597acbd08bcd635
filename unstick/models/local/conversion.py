"""Converts a network's linear layers to int8, once, and keeps the result on disk."""

import logging
import tomllib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib.resources import files
from itertools import cycle
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from unstick.folders import staged
from unstick.models.base import Answers, Prefilled, Replies, ScoringRequest
from unstick.models.local import int8
from unstick.models.local.linear import CastingLinear

# A layer that sees fewer tokens than this has too few to go by, and little work to do.
LEAST_TOKENS = 500
# The first token of a prompt can be hundreds of times as large as the median one.
OUTLIER = 5
HELD_OUT = slice(None, None, 4)
# Beside the model's own log-odds. SmolLM3-3B has 0.06, and keeps fp32's macro-F1. SmolLM2-360M has
# 0.2, and would lose up to 0.05 of it.
LARGEST_ERROR = 0.1
MISSING_OR_DAMAGED = FileNotFoundError, BadZipFile, EOFError, ValueError, KeyError
# The stored weights stay in memory for as long as their network does, so it is loaded afresh.
RELOADS = 8

type Scorer = Callable[[Any, Sequence[ScoringRequest]], Replies]
#: For the names of layers that read the same inputs: their count, sum and sum of squares.
type Moments = dict[tuple[str, ...], Tensor]


def int8_network(load: Callable[[], Any], score: Scorer, kept_at: Path) -> Any:
    """The network from `load`, with the conversion that is kept, or else with a new one.

    For a network that int8 does not suit, the conversion is empty, which leaves it as it was.
    """
    kept_at.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(kept_at.with_suffix(".lock")):
        with suppress(*MISSING_OR_DAMAGED):
            return _converted(load(), kept_at)
        logging.getLogger("unstick").warning("Converting the model for this processor, once.")
        requests = _calibration()
        held_out = requests[HELD_OUT]
        del requests[HELD_OUT]
        moments, exact = _calibrate(load(), score, requests), _log_shares(score(load(), held_out))
        with staged(kept_at) as draft:
            _write(draft, load, moments)
            network = _converted(load(), draft)
            if not _error(_log_shares(score(network, held_out)), exact) <= LARGEST_ERROR:
                _write(draft, load, {})
                network = load()
    return network


def _converted(network: Any, path: Path) -> Any:
    # Each array of such an archive has a checksum.
    with np.load(path) as kept:
        groups = defaultdict(list)
        for names, part in (entry.split("/") for entry in kept):
            groups[names].append(part)
        for names, parts in groups.items():
            layers = int8.int8_layers({p: torch.from_numpy(kept[f"{names}/{p}"]) for p in parts})
            for name, layer in zip(names.split(), layers, strict=True):
                network.set_submodule(name, layer)
    return network


def _write(path: Path, load: Callable[[], Any], moments: Moments) -> None:
    """A few layers at a time, so that the two forms of the weights are never both in memory."""
    with ZipFile(path, "w") as archive:
        for at, (names, (count, total, squares)) in enumerate(moments.items()):
            if at % (len(moments) // RELOADS + 1) == 0:
                network = load()
            mean = total / count
            spread = (squares / count - mean.square()).clamp(min=0).sqrt()
            parts = int8.quantize(list(map(network.get_submodule, names)), mean, spread)
            for part, tensor in parts.items():
                with archive.open(f"{' '.join(names)}/{part}.npy", "w", force_zip64=True) as file:
                    np.save(file, tensor.numpy())


def _calibrate(network: Any, score: Scorer, requests: Sequence[ScoringRequest]) -> Moments:
    moments: dict[str, Any] = defaultdict(int)
    readers: dict[str, dict[str, None]] = defaultdict(dict)
    first_reader, latest = "", None

    def record(name: str, layer: Any, given: tuple[Tensor]) -> None:
        nonlocal first_reader, latest
        if given[0] is not latest:
            first_reader, latest, rows = name, given[0], given[0].flatten(0, -2)
            rows = rows[rows.norm(dim=1) <= OUTLIER * rows.norm(dim=1).median()]
            moments[name] += torch.stack([(rows**power).sum(dim=0) for power in range(3)])
        readers[first_reader][name] = None

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, CastingLinear) and layer.stored.shape[1] % int8.BLOCK == 0:
                hooks.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        list(score(network, requests))
    enough = (name for name, own in moments.items() if own[0, 0] >= LEAST_TOKENS)
    return {tuple(readers[name]): moments[name] for name in enough}


def _log_shares(replies: Replies) -> dict[int, Any]:
    return {at: np.log(reply.probabilities) for batch in replies for at, reply in batch.items()}


def _error(rough: dict[int, Any], exact: dict[int, Any]) -> float:
    """How far the log-odds of the best answer against the next have moved, for their size."""
    if not all(len(rough[at]) == len(shares) > 0 for at, shares in exact.items()):
        return np.inf
    moves = [np.ptp((rough[at] - shares)[shares.argsort()[-2:]]) for at, shares in exact.items()]
    return float(sum(moves) / sum(np.ptp(np.sort(shares)[-2:]) for shares in exact.values()))


def _calibration() -> list[ScoringRequest]:
    written = tomllib.loads(files(__package__).joinpath("calibration.toml").read_text("utf-8"))
    return [
        (Prefilled(q["message"], q["prefill"].replace("{text}", text)), Answers((*q["answers"],)))
        for text, q in zip(written["texts"], cycle(written["questions"]))
    ]

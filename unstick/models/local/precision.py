"""Mixed precision: int8 where a network bears it, and bf16 elsewhere. It is converted once."""

import logging
import tomllib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import cycle
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor
from torch.nn import Linear

from unstick.folders import staged
from unstick.models.base import Answers, Replies, ScoringRequest
from unstick.models.local import int8
from unstick.models.local.arithmetic import Arithmetic, Prepacked

# A wider network would take many minutes to convert.
WIDEST = 2048
LEAST_TOKENS = 1000
ONE_HELD_OUT_IN = 4
# The share of a Model's stated rounding by which int8 may move held-out log-odds, on average.
LARGEST_MEAN_ERROR = 2 / 3
MISSING_OR_DAMAGED = FileNotFoundError, BadZipFile, EOFError, ValueError

Scorer = Callable[[Sequence[ScoringRequest], Arithmetic], Replies]
Conversion = dict[str, Tensor]


class Mixed(Prepacked):
    """Arithmetic in int8 for the layers that were quantized, and in bf16 for the others."""

    def __init__(self, network: Any, conversion: Conversion) -> None:
        super().__init__(torch.bfloat16)
        parts: dict[Linear, int8.Parts] = defaultdict(dict)
        for name, tensor in conversion.items():
            layer, _, part = name.rpartition(".")
            parts[network.get_submodule(layer)][part] = tensor
        self.int8_layers = {layer: int8.Int8Layer(its) for layer, its in parts.items()}

    def project_normed(self, normed: Tensor, *layers: Linear, gate: str = "") -> Tensor:
        if layers[0] in self.int8_layers and gate in int8.ACTIVATIONS:
            return self.int8_layers[layers[0]](normed, gate)
        return super().project_normed(normed, *layers, gate=gate)


class _Recording(Prepacked):
    """Arithmetic that records each layer's inputs, for calibration."""

    def __init__(self) -> None:
        super().__init__(torch.bfloat16)
        self.inputs: dict[tuple[Linear, ...], list[Tensor]] = defaultdict(list)

    def project_normed(self, normed: Tensor, *layers: Linear, gate: str = "") -> Tensor:
        self.inputs[layers].append(normed.flatten(0, -2).to(self.dtype))
        return super().project_normed(normed, *layers, gate=gate)


def mixed_precision(network: Any, score: Scorer, rounding: float, kept_at: Path) -> Mixed:
    """Reads the network's conversion, or makes and keeps it if it is missing or damaged.

    For a network that int8 does not suit, the conversion is empty, which leaves it in bf16.
    """
    kept_at.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(kept_at.with_suffix(".lock")):
        # Each array of such an archive has a checksum.
        with suppress(*MISSING_OR_DAMAGED), np.load(kept_at) as kept:
            return Mixed(network, {name: torch.from_numpy(kept[name]) for name in kept})
        conversion = _convert(network, score)
        largest_error = LARGEST_MEAN_ERROR * rounding
        if conversion and not _error(score, Mixed(network, conversion)) <= largest_error:
            conversion = {}
        arrays = {name: part.numpy() for name, part in conversion.items()}
        with staged(kept_at) as draft:
            np.savez(draft, allow_pickle=False, **arrays)
    return Mixed(network, conversion)


def _convert(network: Any, score: Scorer) -> Conversion:
    if network.config.hidden_size > WIDEST or network.config.hidden_size % int8.BLOCK:
        return {}
    logging.getLogger("unstick").warning("Converting the model for this processor, once.")
    requests, recording = _calibration(), _Recording()
    del requests[::ONE_HELD_OUT_IN]
    list(score(requests, recording))

    names = {layer: name for name, layer in network.named_modules()}
    conversion: Conversion = {}
    for layers, inputs in recording.inputs.items():
        # A layer that sees only the answers' tokens has too few to go by, and little work to do.
        if sum(map(len, inputs)) >= LEAST_TOKENS:
            weight = torch.cat([layer.weight for layer in layers])
            with suppress(torch.linalg.LinAlgError):  # type: ignore[attr-defined]
                parts = int8.quantize(weight, recording.bias(*layers), torch.cat(inputs))
                conversion |= {f"{names[layers[0]]}.{name}": part for name, part in parts.items()}
    return conversion


def _error(score: Scorer, arithmetic: Arithmetic) -> float:
    """How far it moves the log-odds of the best answer against the next, on average."""

    def log_shares(arithmetic: Arithmetic) -> dict[int, Any]:
        ready = score(_calibration()[::ONE_HELD_OUT_IN], arithmetic)
        return {at: np.log(reply.probabilities) for batch in ready for at, reply in batch.items()}

    rough, exact = log_shares(arithmetic), log_shares(Arithmetic(torch.float32))
    if any(len(rough[at]) != len(shares) for at, shares in exact.items()):
        return np.inf
    moves = [np.ptp((rough[at] - shares)[shares.argsort()[-2:]]) for at, shares in exact.items()]
    return float(np.mean(moves))


def _calibration() -> list[ScoringRequest]:
    written = tomllib.loads(files(__package__).joinpath("calibration.toml").read_text("utf-8"))
    return [
        (question["prompt"].replace("{text}", text), Answers(tuple(question["answers"])))
        for text, question in zip(written["texts"], cycle(written["questions"]))
    ]

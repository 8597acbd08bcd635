"""Mixed precision: int8 where a network bears it, and bf16 elsewhere. It is converted once."""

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

from unstick.programs.folders import staged
from unstick.programs.models.base import Answers
from unstick.programs.models.local import int8
from unstick.programs.models.local.arithmetic import Arithmetic, Prepacked

# A wider network would take many minutes to convert.
WIDEST = 2048
# The mean by which int8 may move a log-probability ratio, on prompts that it was not fitted to.
LARGEST_ERROR = 0.15
LEAST_TOKENS = 1000
ONE_HELD_OUT_IN = 4

Request = tuple[str, Answers]
# Gives the probabilities of each request's answers.
Scorer = Callable[[Sequence[Request], Arithmetic], list[list[float]]]
Conversion = dict[str, Tensor]


class Mixed(Prepacked):
    def __init__(self, network: Any, conversion: Conversion) -> None:
        super().__init__(torch.bfloat16)
        parts: dict[Linear, int8.Parts] = defaultdict(dict)
        for name, tensor in conversion.items():
            layer, _, part = name.rpartition(".")
            parts[network.get_submodule(layer)][part] = tensor
        self.rough = {layer: int8.Int8Layer(its) for layer, its in parts.items()}

    def project_roughly(self, normed: Tensor, *layers: Linear, gate: str = "") -> Tensor:
        if layers[0] in self.rough and gate in int8.ACTIVATIONS:
            return self.rough[layers[0]](normed, gate)
        return super().project_roughly(normed, *layers, gate=gate)


class _Recording(Prepacked):
    def __init__(self) -> None:
        super().__init__(torch.bfloat16)
        self.inputs: dict[tuple[Linear, ...], list[Tensor]] = defaultdict(list)

    def project_roughly(self, normed: Tensor, *layers: Linear, gate: str = "") -> Tensor:
        self.inputs[layers].append(normed.flatten(0, -2).to(self.dtype))
        return super().project_roughly(normed, *layers, gate=gate)


def mixed_precision(network: Any, score: Scorer, kept_at: Path) -> Mixed:
    """Reads the network's conversion, or makes and keeps it if it is missing or damaged."""
    kept_at.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(kept_at.with_suffix(".lock")):
        # Each array of such an archive has a checksum.
        with (
            suppress(FileNotFoundError, BadZipFile, EOFError, ValueError),
            np.load(kept_at) as kept,
        ):
            return Mixed(network, {name: torch.from_numpy(kept[name]) for name in kept})
        conversion = _convert(network, score)
        with staged(kept_at) as draft:
            np.savez(
                draft,
                allow_pickle=False,
                **{name: part.numpy() for name, part in conversion.items()},
            )
    return Mixed(network, conversion)


def _convert(network: Any, score: Scorer) -> Conversion:
    """Empty for a network that int8 does not suit, which then runs in bf16 alone."""
    if network.config.hidden_size > WIDEST or network.config.hidden_size % int8.BLOCK:
        return {}
    requests = _calibration()
    held_out = requests[::ONE_HELD_OUT_IN]
    del requests[::ONE_HELD_OUT_IN]
    recording = _Recording()
    score(requests, recording)

    names = {layer: name for name, layer in network.named_modules()}
    conversion = {}
    for layers, inputs in recording.inputs.items():
        # A layer that sees only the answers' tokens has too few to go by, and little work to do.
        if sum(map(len, inputs)) >= LEAST_TOKENS:
            weight = torch.cat([layer.weight for layer in layers])
            parts = int8.quantize(weight, recording.bias(*layers), torch.cat(inputs))
            conversion |= {f"{names[layers[0]]}.{part}": tensor for part, tensor in parts.items()}

    rough, exact = (
        torch.tensor([shares[:2] for shares in score(held_out, arithmetic)]).log().diff()
        for arithmetic in (Mixed(network, conversion), Arithmetic(torch.float32))
    )
    return conversion if (rough - exact).abs().mean() <= LARGEST_ERROR else {}


def _calibration() -> list[Request]:
    written = tomllib.loads(files(__package__).joinpath("calibration.toml").read_text("utf-8"))
    return [
        (question["prompt"].replace("{text}", text), Answers(tuple(question["answers"])))
        for text, question in zip(written["texts"], cycle(written["questions"]))
    ]

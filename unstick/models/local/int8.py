"""A linear layer in int8 that stays close to the original.

Plain int8 fails on language models, because a few input channels are far larger than the rest.
So each channel is centred and scaled (as in SmoothQuant), neighbouring channels are mixed by a
Hadamard matrix (as in QuaRot), and each weight's rounding error is made up for by the weights
that are rounded after it (as in GPTQ). The weights undo the first two steps.
"""

import scipy.linalg
import torch
from torch import Tensor

from unstick.models.local.arithmetic import linear

BLOCK = 32
LARGEST = 127
# Unsigned inputs take the CPU's fast instruction.
ZERO = 128
DAMPING = 0.01
HADAMARD = torch.tensor(scipy.linalg.hadamard(BLOCK), dtype=torch.float32)
# By transformers' names, those that oneDNN can apply.
ACTIVATIONS = {"": ("none", ""), "gelu_new": ("gelu", "tanh"), "silu": ("swish", "")}

Parts = dict[str, Tensor]


class Int8Layer:
    """A quantized linear layer, run by oneDNN."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._pieces: list[tuple[Tensor, ...]] = []

    def __call__(self, inputs: Tensor, gate: str = "") -> Tensor:
        """As `Arithmetic.project_normed`, with the activation done inside the product."""
        self._pieces = self._pieces or self._prepack(2 if gate else 1)
        levels = _mix(torch.addcmul(self._parts["shift"], inputs, self._parts["gain"]))
        signed = levels.round_().clamp_(-LARGEST, LARGEST).to(torch.int8)
        # A cast straight to uint8 is four times as slow.
        unsigned = signed.view(torch.uint8).bitwise_xor_(ZERO)
        outputs = _multiply(unsigned, self._pieces[0], gate)
        return outputs.mul_(_multiply(unsigned, self._pieces[1])) if gate else outputs

    def _prepack(self, count: int) -> list[tuple[Tensor, ...]]:
        chunks = (self._parts.pop(name).chunk(count) for name in ("weight", "steps", "bias"))
        return [
            (torch.ops.onednn.qlinear_prepack(weight, None), steps, (0 * steps).long(), bias)
            for weight, steps, bias in zip(*chunks, strict=True)
        ]


def _multiply(unsigned: Tensor, piece: tuple[Tensor, ...], activation: str = "") -> Tensor:
    name, form = ACTIVATIONS[activation]
    outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
        unsigned, 1.0, ZERO, *piece, 1.0, 0, torch.bfloat16, name, [], form
    )
    return outputs


def quantize(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Parts:
    """The parts of an `Int8Layer`, from a layer and a row for each input it was seen to get."""
    weight, mean = weight.float(), inputs.float().mean(dim=0)
    centred = inputs.float() - mean
    spread = centred.square().mean(dim=0).sqrt()
    gain = (weight.norm(dim=0).clamp(min=1e-6) / (spread + 0.1 * spread.median())).sqrt()
    reach = _mix(centred * gain).abs().view(len(inputs), -1, BLOCK).amax(dim=(0, 2))
    gain *= (LARGEST / reach).repeat_interleave(BLOCK)

    mixed = _mix(weight / gain) / BLOCK
    steps = mixed.abs().amax(dim=1).clamp(min=1e-12) / LARGEST
    return {
        "gain": gain,
        "shift": -mean * gain,
        "weight": _round(mixed / steps[:, None], _mix(centred * gain)),
        "steps": steps,
        "bias": weight @ mean + (0 if bias is None else bias.float()),
    }


def _mix(rows: Tensor) -> Tensor:
    return linear(rows.reshape(-1, BLOCK), HADAMARD).view(rows.shape)


def _round(weight: Tensor, inputs: Tensor) -> Tensor:
    """Column by column, moving each one's error onto the columns whose inputs resemble its own."""
    channels = inputs.T.contiguous()
    moments = linear(channels, channels)
    moments.diagonal().add_(DAMPING * moments.diagonal().mean())
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(moments))
    shares = torch.linalg.cholesky(inverse, upper=True)
    shares = shares / shares.diagonal()[:, None]

    columns = weight.T.contiguous()
    for start in range(0, len(columns), BLOCK):
        end = start + BLOCK
        errors = torch.empty_like(columns[start:end])
        for at in range(start, end):
            errors[at - start] = columns[at] - columns[at].round().clamp_(-LARGEST, LARGEST)
            columns[at:end].addr_(shares[at, at:end], errors[at - start], alpha=-1)
        columns[end:].addmm_(shares[start:end, end:].T, errors, alpha=-1)
    return columns.T.round().to(torch.int8).contiguous()

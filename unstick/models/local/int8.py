"""A linear layer in int8 that stays close to the original.

Plain int8 fails on language models, because a few input channels are far larger than the rest.
So each channel is centred and scaled (as in SmoothQuant), neighbouring channels are mixed by a
Hadamard matrix (as in QuaRot), and each token gets its own scale. The weights undo all three.
"""

import scipy.linalg
import torch
from torch import Tensor, nn

from unstick.models.local.hardware import DTYPES, HAS_BF16_AND_VNNI
from unstick.models.local.linear import CastingLinear, linear

BLOCK = 32
HADAMARD = torch.tensor(scipy.linalg.hadamard(BLOCK))
LARGEST = 127
# Unsigned inputs take the CPU's fast instruction. Without VNNI, that sums pairs of products in 16
# bits, which the full range would overflow.
ZERO = 128 if HAS_BF16_AND_VNNI else 96
# With VNNI, packing the weights saves a fifth of each product, but takes too long for a small job.
# Without it, only packed weights are fast.
PACK_AT_CALL = 12 if HAS_BF16_AND_VNNI else 1

type Parts = dict[str, Tensor]


class Quantizer:
    """Rounds inputs to int8, once for all the layers that read the same ones."""

    def __init__(self, gain: Tensor, mean: Tensor, readers: int) -> None:
        self._gain, self._shift, self._readers = gain, -mean * gain, readers
        self._held: list[tuple[Tensor, Tensor, Tensor]] = []

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The levels, and each token's step from one level to the next."""
        if not self._held or self._held[0][0] is not inputs:
            mixed = _mix(torch.addcmul(self._shift, inputs, self._gain).to(DTYPES["int8"]))
            # One level is spare, since bf16 may round the factor up.
            factor = (ZERO - 2) / mixed.abs().amax(dim=-1, keepdim=True).clamp_(min=1e-12)
            signed = mixed.mul_(factor).round_().to(torch.int8)
            # A cast straight to uint8 is four times as slow.
            levels = signed.view(torch.uint8).add_(ZERO)
            self._held = [(inputs, levels, factor.float().reciprocal_())] * self._readers
        return self._held.pop()[1:]


class Int8Linear(nn.Module):
    """A quantized linear layer, run by oneDNN."""

    # Some networks cast a layer's inputs to the dtype of this.
    weight = torch.empty(0)

    def __init__(self, quantizer: Quantizer, levels: Tensor, steps: Tensor, bias: Tensor) -> None:
        super().__init__()
        self._quantizer, self._levels, self._steps, self._bias = quantizer, levels, steps, bias
        self._calls = 0

    def forward(self, inputs: Tensor) -> Tensor:
        levels, steps = self._quantizer(inputs)
        self._calls += 1
        if self._calls == PACK_AT_CALL:
            self._levels = torch.ops.onednn.qlinear_prepack(self._levels, None)
        if self._levels.is_mkldnn:
            weights = self._levels, self._steps, torch.zeros_like(self._steps).long(), None
            outputs = torch.ops.onednn.qlinear_pointwise(
                levels, 1.0, ZERO, *weights, 1.0, 0, torch.float32, "none", [], ""
            )
        else:
            signed = (levels - ZERO).view(torch.int8).flatten(0, -2)
            outputs = torch._int_mm(signed, self._levels.T).float().mul_(self._steps)
            outputs = outputs.unflatten(0, levels.shape[:-1])
        return torch.addcmul(self._bias, outputs, steps, out=outputs)


def quantize(layers: list[CastingLinear], mean: Tensor, spread: Tensor) -> Parts:
    """Layers that read the same inputs, in int8, from each input channel's mean and spread."""
    weight = torch.cat([layer.stored for layer in layers]).float()
    sizes = [len(layer.stored) for layer in layers]
    bias = weight @ mean
    for own, layer in zip(bias.split(sizes), layers, strict=True):
        own += 0 if layer.bias is None else layer.bias
    columns = weight.square().sum(dim=0).sqrt().clamp(min=1e-6)
    gain = (columns / (spread + 0.1 * spread.median() + 1e-12)).sqrt()
    mixed = _mix(weight.div_(gain))
    steps = torch.maximum(mixed.amax(dim=1), -mixed.amin(dim=1)).clamp(min=1e-12) / LARGEST
    levels = mixed.div_(steps[:, None]).round_().to(torch.int8)
    parts = {"levels": levels, "steps": steps / BLOCK, "bias": bias}
    return parts | {"gain": gain, "mean": mean, "sizes": torch.tensor(sizes)}


def int8_layers(parts: Parts) -> list[Int8Linear]:
    """The layers that `quantize` was given."""
    sizes = parts["sizes"].tolist()
    quantizer = Quantizer(parts["gain"], parts["mean"], len(sizes))
    each = zip(*(parts[name].split(sizes) for name in ("levels", "steps", "bias")), strict=True)
    return [Int8Linear(quantizer, *own) for own in each]


def _mix(rows: Tensor) -> Tensor:
    return linear(rows.reshape(-1, BLOCK), HADAMARD.to(rows.dtype)).view(rows.shape)

"""Linear layers for a CPU, which take the place of a network's own.

The rest of the network computes in fp32, whichever dtype its weights are stored in.
"""

from typing import Any

import torch
from torch import Tensor, nn

from unstick.models.local.hardware import DTYPES, has_onednn


class CastingLinear(nn.Module):
    """A linear layer that multiplies in one dtype, and holds its weights only as stored."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.stored, self.bias, self.dtype = layer.weight, layer.bias, dtype

    @property
    def weight(self) -> Tensor:
        """For the few networks that read a layer's weights themselves."""
        return self.stored.float()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = linear(inputs.to(self.dtype), self.stored.to(self.dtype)).float()
        return outputs if self.bias is None else outputs.add_(self.bias)


def linear(inputs: Tensor, weight: Tensor) -> Tensor:
    if not has_onednn() or inputs.dtype not in (torch.float32, DTYPES["int8"]):
        return nn.functional.linear(inputs, weight)
    # In fp32, torch's default library runs at half this speed on AMD processors.
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")
    return outputs


def swap_linear_layers(network: Any, dtype: torch.dtype) -> None:
    """Have the network's linear layers multiply in `dtype`, and all else compute in fp32."""
    # Once glibc has freed a block this large, it stops handing each batch's memory back to the
    # system, only to fault it in again for the next.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    for name, module in list(network.named_modules()):
        if type(module) is nn.Linear:
            network.set_submodule(name, CastingLinear(module, dtype))
        elif isinstance(module, nn.Embedding):
            module.register_forward_hook(lambda module, inputs, outputs: outputs.float())
        else:
            for weights in module.parameters(recurse=False):
                weights.data = weights.data.float()

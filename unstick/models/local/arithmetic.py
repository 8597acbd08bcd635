"""How a network's linear layers, norms and attention are computed, in each precision."""

import torch
import transformers
from torch import Tensor
from torch.nn import Linear, functional

from unstick.models.local.hardware import has_onednn

HIDDEN = -1e9
# Past this many scores for a head, attention must not hold them all at once.
MOST_SCORES = 2**20


class Arithmetic:
    """Computes in one dtype, whichever the weights are stored in, and keeps no copy of them."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    def weight(self, layer: Linear) -> Tensor:
        return layer.weight.to(self.dtype)

    def project(self, inputs: Tensor, *layers: Linear) -> Tensor:
        """The outputs of layers that read the same inputs, side by side."""
        inputs = inputs.to(self.dtype)
        outputs = [linear(inputs, self.weight(layer), self.bias(layer)) for layer in layers]
        return torch.cat(outputs, dim=-1) if len(outputs) > 1 else outputs[0]

    def project_normed(self, normed: Tensor, *layers: Linear, gate: str = "") -> Tensor:
        """The same, for inputs that have just been normed, and so can bear int8.

        `gate` names an activation for the first half of the outputs, which then scales the second.
        """
        outputs = self.project(normed, *layers)
        if not gate:
            return outputs
        first, second = outputs.chunk(2, dim=-1)
        # The same function as "gelu_new", in one pass.
        name = "gelu_pytorch_tanh" if gate == "gelu_new" else gate
        gated: Tensor = transformers.activations.get_activation(name)(first).mul_(second)
        return gated

    def bias(self, *layers: Linear) -> Tensor | None:
        if layers[0].bias is None:
            return None
        return torch.cat([layer.bias for layer in layers]).to(self.dtype)


class Prepacked(Arithmetic):
    """Keeps a copy of each weight that it meets, in the order in which the CPU reads it."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__(dtype)
        # Once glibc has freed a block this large, it stops handing each batch's memory back to the
        # system, only to fault it in again for the next.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        self._cast: dict[Linear, Tensor] = {}
        self._packed: dict[Linear, Tensor] = {}

    def weight(self, layer: Linear) -> Tensor:
        if layer not in self._cast:
            self._cast[layer] = super().weight(layer)
        return self._cast[layer]

    def project(self, inputs: Tensor, *layers: Linear) -> Tensor:
        if layers[0] not in self._packed:
            joined = torch.cat([layer.weight.to(self.dtype) for layer in layers])
            self._packed[layers[0]] = torch.ops.mkldnn._reorder_linear_weight(joined, 512)
        return linear(inputs.to(self.dtype), self._packed[layers[0]], self.bias(*layers))


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer, through oneDNN where torch has it."""
    if not has_onednn(inputs.device.type):
        return functional.linear(inputs, weight, bias)
    # In fp32, torch's default library runs at half this speed on AMD processors.
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


def norm(layer: torch.nn.RMSNorm, hidden: Tensor) -> Tensor:
    """RMS norm, in fp32 and in fewer passes than `rms_norm` takes on a CPU."""
    squares = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True, dtype=torch.float32).square_()
    scale = squares.div_(hidden.shape[-1]).add_(layer.variance_epsilon).rsqrt_()
    normed: Tensor = (hidden * scale).mul_(layer.weight.float())
    return normed


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Unscaled attention, from (item, head, token, size) to (item, token, heads times size).

    Neighbouring heads may share their keys and values.
    """
    items, heads, tokens, size = query.shape
    if query.device.type != "cpu" or tokens * key.shape[2] > MOST_SCORES:
        mixed = functional.scaled_dot_product_attention(
            query, key, value, bias.to(query.dtype), scale=1.0, enable_gqa=True
        )
    else:
        # On short prompts, a CPU does this three times as fast as torch's fused attention.
        query, key = query.reshape(-1, heads // key.shape[1] * tokens, size), key.flatten(0, 1)
        # Softmax ignores a shift of the keys, and the smaller scores lose less to rounding.
        scores = torch.bmm(query, (key - key[:, :1]).mT).float()
        weights = scores.view(items, heads, tokens, -1).add_(bias).softmax(dim=-1)
        weights = weights.to(value.dtype).view(*query.shape[:2], -1)
        mixed = torch.bmm(weights, value.flatten(0, 1)).view(items, heads, tokens, size)
    return mixed.transpose(1, 2).flatten(2)

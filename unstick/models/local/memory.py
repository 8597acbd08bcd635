"""Whether a network fits this machine, found from its config before any weight is fetched."""

from typing import Any

from torch import nn

from unstick.errors import UnstickError

GIGABYTE = 1e9


def free_memory(device: str) -> dict[Any, int]:
    """The free bytes of each device that may hold weights: with CUDA, every GPU."""
    from accelerate.utils import get_max_memory

    every = get_max_memory()
    gpus = {name: size for name, size in every.items() if isinstance(name, int)}
    return gpus if device == "cuda" else {device: every[device]}


def weight_bytes(skeleton: Any, device: str, precision: str) -> float:
    """The size of the weights in memory. `skeleton` is the network on torch's meta device."""
    config = skeleton.config
    table = layer = other = 4.0 if precision == "fp32" else 2.0
    if device == "cpu":
        table, other = getattr(config.dtype, "itemsize", 4), 4
        layer = 1 if precision == "int8" else table
    if quantization := getattr(config, "quantization_config", None):
        # Where the number of bits is not stated, the fewest: a refusal must be certain.
        layer = other = quantization.get("bits", 4) / 8
    sizes: dict[int, float] = {}
    for module in skeleton.modules():
        is_table = isinstance(module, nn.Embedding) or module is skeleton.get_output_embeddings()
        each = table if is_table else layer if isinstance(module, nn.Linear) else other
        sizes |= {id(own): each * own.numel() for own in module.parameters(recurse=False)}
    return sum(sizes.values())


def check_fits(name: str, skeleton: Any, device: str, precision: str) -> None:
    needed, free = weight_bytes(skeleton, device, precision), sum(free_memory(device).values())
    if needed > free:
        raise UnstickError(
            f"{name} needs {needed / GIGABYTE:,.1f} GB for its weights in {precision}, and "
            f"{free / GIGABYTE:,.1f} GB of {device.upper()} memory are free. Choose a smaller "
            "model, or one that is stored quantized."
        )

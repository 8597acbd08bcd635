"""The choice of device, precision and batches for this machine's hardware."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch

_FEATURES = torch.cpu.get_capabilities()
#: Whether the processor has instructions for bf16, and for int8 with sums in 32 bits.
HAS_BF16_AND_VNNI = bool(_FEATURES.get("avx512_bf16") and _FEATURES.get("avx512_vnni"))
#: For each precision, the dtype of the matrix products that are not done in int8.
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
DTYPES["int8"] = DTYPES["bf16" if HAS_BF16_AND_VNNI else "fp32"]
# The share of a full batch at which padding costs more than starting another.
MOST_PADDING = 0.08

# oneDNN and torch each keep code for a thousand shapes of matrix, in hundreds of megabytes.
for variable in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
    os.environ.setdefault(variable, "128")


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def best_precision(device: str) -> str:
    """bf16 only where the hardware computes in it: emulated, it is slower than fp32."""
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "int8" if device == "cpu" and has_onednn() else "fp32"


@cache
def has_onednn() -> bool:
    """Whether this is an x86 processor, for which torch has oneDNN's matrix products."""
    return bool(_FEATURES.get("avx2")) and torch.backends.mkldnn.is_available()


def tokens_a_batch(network: Any) -> int:
    # A CPU is fastest while a batch's activations stay in its cache; a GPU wants far more at once.
    width = network.get_input_embeddings().embedding_dim
    return 4096 if network.device.type != "cpu" else 256 if width > 1024 else 512


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an error class for it."""
    return any(sign in str(error) for sign in ("out of memory", "can't allocate memory"))


def batches(sizes: Sequence[int], limit: int, only: Sequence[int] = ()) -> Iterator[list[int]]:
    """Positions in `sizes`, all or `only` some, in batches of like length, shortest first.

    With its padding a batch fits `limit`, or else it holds one item.
    """
    batch: list[int] = []
    total = 0
    for position in sorted(only or range(len(sizes)), key=sizes.__getitem__):
        padded = len(batch) * sizes[position]
        if batch and (padded + sizes[position] > limit or padded - total > limit * MOST_PADDING):
            yield batch
            batch, total = [], 0
        batch.append(position)
        total += sizes[position]
    if batch:
        yield batch

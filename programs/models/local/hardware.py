"""The device and the precision follow the hardware."""

from functools import cache

import torch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "mixed": torch.bfloat16}


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def best_precision(device: str) -> str:
    """bf16 only where the hardware computes in it: emulated, it is slower than fp32."""
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    features = torch.cpu.get_capabilities()
    native = features.get("avx512_bf16") and features.get("avx512_vnni")
    return "mixed" if has_onednn(device) and native else "fp32"


@cache
def has_onednn(device: str) -> bool:
    """Whether this is an x86 processor, for which torch has oneDNN's matrix products."""
    x86 = bool(torch.cpu.get_capabilities().get("avx2"))
    return device == "cpu" and x86 and torch.backends.mkldnn.is_available()


def tokens_a_batch(device: str) -> int:
    # A CPU is fastest while a batch's activations stay in its cache; a GPU wants far more at once.
    return 1024 if device == "cpu" else 8192


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an error class for it."""
    return any(sign in str(error) for sign in ("out of memory", "can't allocate memory"))


def keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it stops handing each batch's memory back to the
    system, only to fault it in again for the next."""
    torch.empty(31 * 2**20, dtype=torch.uint8)

"""The device and the precision follow the hardware."""

import torch

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def best_precision(device: str) -> str:
    """bf16 where the hardware computes in it. Emulated, it is slower than fp32."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return "bf16" if native else "fp32"

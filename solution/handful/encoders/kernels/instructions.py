"""Detects the CPU's native bf16 and int8 support. Emulated, both are slower than fp32."""

import torch


def has_int8() -> bool:
    """Whether the CPU has VNNI, without which oneDNN's sums of unsigned bytes overflow."""
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))


def has_bf16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) or has_amx()


def has_amx() -> bool:
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))

"""Detects what the CPU multiplies natively. Emulated, bf16 and int8 are slower than fp32."""

import os

import torch

# Each of oneDNN's caps on its instructions, up to the first that allows all that we ask about.
_CAPS = {
    "SSE41": (),
    "AVX": (),
    "AVX2": ("avx2",),
    "AVX2_VNNI": ("avx2", "avx_vnni"),
    "AVX2_VNNI_2": ("avx2", "avx_vnni"),
    "AVX512_CORE": ("avx2",),
    "AVX512_CORE_VNNI": ("avx2", "avx512_vnni"),
    **dict.fromkeys(
        ("AVX512_CORE_BF16", "AVX512_CORE_FP16", "AVX10_1_512"),
        ("avx2", "avx512_vnni", "avx512_bf16"),
    ),
}
# How torch answered before it had `get_capabilities`.
_EARLIER_CALLS = {
    "avx2": "_is_avx2_supported",
    "avx512_vnni": "_is_vnni_supported",
    "avx512_bf16": "_is_avx512_bf16_supported",
    "amx_bf16": "_is_amx_tile_supported",
}


def has_avx2() -> bool:
    return _has("avx2")


def has_vnni() -> bool:
    """Without it, oneDNN's sums of products overflow unless weights keep to 7 bits."""
    # With AVX-512 but not its VNNI, oneDNN prefers the wider instructions that lack it.
    return _has("avx512_vnni") or (_has("avx_vnni") and not _has("avx512_f"))


def has_bf16() -> bool:
    return _has("avx512_bf16") or has_amx()


def has_amx() -> bool:
    return _has("amx_bf16")


def _has(feature: str) -> bool:
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")
    if feature not in _CAPS.get(cap.upper(), [feature]):
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get(feature))
    return feature in _EARLIER_CALLS and bool(getattr(torch.cpu, _EARLIER_CALLS[feature])())

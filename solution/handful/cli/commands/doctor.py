"""`handful doctor`: shows what this machine offers, and checks each device."""

import platform
from argparse import Namespace
from contextlib import suppress
from importlib import metadata

from handful.core.devices import count_cores
from handful.core.errors import HandfulError
from handful.core.gpus import check, kind_of, visible_gpus
from handful.core.system import is_posix
from handful.core.version import __version__
from handful.methods.encoders.execution import arithmetic
from handful.methods.encoders.hub import model_files, needs_download
from handful.methods.encoders.kernels import fused, instructions, int8
from handful.model.config.hyperparameters import preset_path, read_config
from handful.sorting.features.cache import cache_file

_LIBRARIES = {
    "needed": ("torch", "numpy", "scipy", "scikit-learn", "lightgbm", "pillow", "huggingface_hub"),
    "encoders": ("timm", "transformers"),
    "heic": ("pillow-heif",),
    "names": ("sentencepiece",),
    "onnx": ("onnx", "onnxscript"),
    "ray": ("ray", "pyarrow", "pandas"),
    "tensorflow": ("tensorflow-cpu", "tensorflow"),
}
_CHECK_SECONDS = 120


def main(arguments: Namespace) -> None:
    layer = "POSIX" if is_posix() else "portable"
    print(f"Handful {__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(f"Workers and locks: {layer}. Feature cache: {cache_file() or 'off'}.\n\nLibraries")
    for extra, names in _LIBRARIES.items():
        print(f"  {extra}: {_versions(names) or 'not installed'}")
    print("\nWeights")
    faults = [_show_weights(name) for name in _default_encoders()]
    print("\nDevices")
    faults += [_show_device(gpu) for gpu in (*visible_gpus(), None)]
    if any(faults):
        raise SystemExit(1)


def _versions(names: tuple[str, ...]) -> str:
    found = []
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{name} {metadata.version(name)}")
    return ", ".join(found)


def _default_encoders() -> list[str]:
    names = (spec.pretrained for spec in read_config(preset_path("tune")).learners)
    return list(filter(None, dict.fromkeys(names)))


def _show_weights(name: str) -> bool:
    """Returns whether something is wrong, as `_show_device` does."""
    try:
        if not (is_missing := needs_download(name)):
            model_files(name)  # It verifies them.
    except HandfulError as error:
        print(f"  {name}: {error}")
        return True
    print(f"  {name}: {'downloaded on first use' if is_missing else 'cached'}")
    return False


def _show_device(gpu: str | None) -> bool:
    result = check(gpu, _CHECK_SECONDS)
    name = f"GPU {gpu}" if gpu else f"CPU, {count_cores()} cores, {_instructions()}"
    if result.difference is None:
        print(f"  {name}: FAILED, {result.fault or f'no answer in {_CHECK_SECONDS} s'}")
        return True
    _, precision, with_bf16 = arithmetic("auto", kind_of(gpu))
    how = f"{precision}{' with bf16' * with_bf16}"
    print(f"  {name}: trains in {how}; features are within {result.difference} of fp32 on the CPU")
    return False


def _instructions() -> str:
    found = {
        "AVX2": instructions.has_avx2(),
        "VNNI": instructions.has_vnni(),
        "bf16": instructions.has_bf16(),
        "AMX": instructions.has_amx(),
        "fused kernels": fused.is_available(),
        "int8 kernels": int8.is_available(),
    }
    return ", ".join(filter(found.__getitem__, found)) or "no fast instructions"

"""The time that `tune` takes when it is given no limit."""

from handful.core.devices import detect_devices

_CORES = 2  # A preset's limit is for so many, with native bf16.
_MOST_USEFUL_CORES = 4  # A laptop's further ones mostly share these, or are slower.
_WITHOUT_BF16 = 3  # How many times as long training takes.
_PROBE_SECONDS = 12.0


def for_this_machine(seconds: float) -> float:
    """A preset's time limit, lengthened so that a slower CPU gets as much done."""
    device = detect_devices(_PROBE_SECONDS)[0]
    if device.gpu is not None:
        return seconds
    from handful.methods.encoders.kernels import instructions  # Importing torch takes seconds.

    work = _CORES * (1 if instructions.has_bf16() else _WITHOUT_BF16)
    return seconds * max(1, work / min(device.cores, _MOST_USEFUL_CORES))
